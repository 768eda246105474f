"""Tools: their definition, loading, invocation and confirmation."""
