"""Speech detectors: a meeting in, a mask of speech frames out."""
