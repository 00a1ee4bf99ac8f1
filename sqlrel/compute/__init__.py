"""Computes features for examples, in grouped SQL or in kernels."""
