"""The back end that aggregates joined rows in compiled kernels."""
