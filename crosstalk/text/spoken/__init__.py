"""Text normalization for TTS: the spoken form of prices, dates, codes and other values."""
