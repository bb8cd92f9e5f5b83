"""ICSI's RT'05 system: agglomerative clustering with purification."""
