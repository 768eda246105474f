"""Prometheus counters of provider usage and errors."""

from prometheus_client import Counter

ERRORS = Counter("crosstalk_provider_errors", "Provider errors, retried ones too.", ["service", "cause"])
FALLBACKS = Counter("crosstalk_provider_fallbacks", "Failovers to a fallback provider.", ["job"])
TOKENS = Counter("crosstalk_provider_tokens", "Tokens that servers reported.", ["service", "kind"])
CHARACTERS = Counter("crosstalk_provider_characters", "Characters sent to TTS, played or not.", ["service"])
AUDIO_SECONDS = Counter("crosstalk_provider_audio_seconds", "Seconds of audio sent to STT.", ["service"])
