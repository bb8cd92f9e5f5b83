"""The pipeline of `fusion`, `neural` and `live`. docs/fusion.md describes the method."""
