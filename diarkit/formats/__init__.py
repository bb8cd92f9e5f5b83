"""File formats, one module for each, and atomic file output."""
