"""Fitting BKT and its variants, and the parameters that result."""
