"""Local STT with Whisper."""
