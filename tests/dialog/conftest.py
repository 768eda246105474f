from tests.support.agents import keyless_chat, llm_chat, model, open_agent, store

__all__ = ["keyless_chat", "llm_chat", "model", "open_agent", "store"]
