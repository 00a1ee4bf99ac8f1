"""A module for each engine, on the abstract `Dialect` of `base`."""
