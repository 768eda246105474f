"""Local TTS with Piper and Open JTalk."""
