"""Fitted models as plain data: their prediction, their text and their file format."""
