"""Clustering the segments of a whole meeting, with one calibrated score."""
