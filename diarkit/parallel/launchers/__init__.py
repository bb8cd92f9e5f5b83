"""Launchers with Kaldi's calling convention, for users without Kaldi, and the guard that any launcher runs under."""
