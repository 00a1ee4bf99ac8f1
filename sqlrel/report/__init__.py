"""One self-contained HTML page on a fitted model."""
