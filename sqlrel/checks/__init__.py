"""Looks for leaks: in the data before a fit, and in the features during one."""
