"""The Microsoft Teams channel. Only `bot` imports the SDK, and it is loaded when Teams is enabled."""
