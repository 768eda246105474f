"""WebRTC audio for calls that are signalled on `/ws`. Its modules import aiortc, so they are loaded on demand."""
