"""Diarizing a stream as it arrives, with the parts of `fusion`. docs/live.md describes the method."""
