"""Providers for OpenAI and compatible servers."""
