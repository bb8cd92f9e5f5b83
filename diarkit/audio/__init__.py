"""Audio decoding, and the re-readable block source that all stages share."""
