"""Ranking: which items next. An example becomes an entity, an item and a cutoff, which the usual trees score."""
