"""Clauses, aggregates, refinement and wording: frozen values, no SQL, no I/O."""
