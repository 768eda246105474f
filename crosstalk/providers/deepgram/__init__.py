"""Deepgram providers: streaming and prerecorded STT, and Aura TTS."""
