"""Measurements of acir. Run them all with `make bench`."""
