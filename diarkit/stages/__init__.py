"""Stages, each of which reads a data directory and writes another."""
