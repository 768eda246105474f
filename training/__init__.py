"""Training code for the speaker-change predictor. See docs/predictor.md."""
