"""Dialog management: sessions, history, LLM generation and tools. It depends on neither audio nor a domain.

`Agent` creates a `Conversation` for each session, and a conversation creates a `Response` for each turn. A
`DialogPolicy` supplies the behaviour of one domain.
"""
