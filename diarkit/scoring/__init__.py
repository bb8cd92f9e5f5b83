"""Error rates of a hypothesis against a reference, as NIST's md-eval and DIHARD's dscore define them."""
