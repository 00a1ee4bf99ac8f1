"""The one door through which SQL runs."""
