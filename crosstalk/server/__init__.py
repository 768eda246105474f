"""The ASGI application and its channels. They carry audio and events, and contain no dialog logic."""
