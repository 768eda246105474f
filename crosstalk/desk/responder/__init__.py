"""The keyless responder: a `Model` that answers from documents, tools and templates without a hosted LLM."""
