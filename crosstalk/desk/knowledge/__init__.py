"""The knowledge base: text extraction, chunking, hybrid retrieval and extractive question answering."""
