"""Hosted and local STT, TTS, LLM and end-of-turn providers. Each implements a protocol defined by its consumer."""
