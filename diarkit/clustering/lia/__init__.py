"""LIA's RT'07 system: an evolutive HMM that adds one speaker at a time."""
