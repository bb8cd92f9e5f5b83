"""Tracks that hold one person each, and the crosstalk between them."""
