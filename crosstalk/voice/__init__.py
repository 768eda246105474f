"""The voice pipeline: user audio in, execution of the turn controller's commands, and agent audio out."""
