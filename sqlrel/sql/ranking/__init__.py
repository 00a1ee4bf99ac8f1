"""The SQL of ranking: which items are candidates for an entity at a cutoff."""
