"""Slot filling: the collection of typed values over several turns, for tools and for messages to the staff."""
