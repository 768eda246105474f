"""The local LLM, on llama.cpp."""
