"""Telephone calls through Twilio Media Streams."""
