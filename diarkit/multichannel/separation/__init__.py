"""Guided source separation: each speaker's own signal, from several microphones and the turns."""
