"""Multichannel processing: channel levels, time delays, and one enhanced signal."""
