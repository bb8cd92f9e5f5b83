"""Shared code of corpus preparation: finding files, parsing them, and accounting for every meeting."""
