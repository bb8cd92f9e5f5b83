"""Statistical models, written once and used by every system."""
