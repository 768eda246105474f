"""What the WebSocket STT providers share: sending audio, tracking results, and reconnecting."""
