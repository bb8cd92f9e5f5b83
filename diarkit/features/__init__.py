"""Short-time spectra and cepstra, on the frame grid of timeline.py."""
