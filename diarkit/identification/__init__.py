"""Speaker identification across recordings: likelihood ratios between embeddings, naming and linking."""
