"""The live view and takeover: the sessions in progress on every worker, and the operators who watch or hold them."""
