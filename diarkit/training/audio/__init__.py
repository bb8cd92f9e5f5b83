"""Training audio: reading it, assembling scenes, and simulating rooms and channels."""
