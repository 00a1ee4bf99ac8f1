"""Grows trees on binned columns."""
