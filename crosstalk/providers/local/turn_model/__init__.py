"""The local end-of-turn model."""
