"""Providers that run in this process and need no API key."""
