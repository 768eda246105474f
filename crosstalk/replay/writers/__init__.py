"""Output writers, one module for each format."""
