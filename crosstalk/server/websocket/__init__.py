"""`/ws`: the socket protocol, and the chat and voice sessions that use it."""
