"""What the hosted TTS providers share."""
