"""Puts the language into English, and into clauses."""
