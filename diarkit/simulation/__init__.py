"""Meetings rendered from voices and turn patterns in simulated rooms.

One random generator makes a whole meeting, so the order of the draws is part of the benchmark:
a draw added, removed or moved changes every meeting of every seed.
"""
