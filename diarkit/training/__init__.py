"""Makes models from a labelled data directory, through the same code that later uses them."""
