"""Synchronization of the recordings of separate devices."""
