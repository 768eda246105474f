"""Natural language understanding for English and Japanese: intents, consent, sentiment and names."""
