"""What every layer shares: the result of a diarization, the limits on input, and argument checks."""
