"""The CPU time and added delay of each hosted provider's adapter."""
