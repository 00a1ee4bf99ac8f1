"""Plans grouped queries, runs them, and returns features as columns."""
