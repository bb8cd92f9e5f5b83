"""Create, validate and rearrange data directories, and manage the output directories of commands."""
