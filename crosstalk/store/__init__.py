"""Persistence of sessions, notes, documents, orders and the shop's settings, in SQLite or MongoDB."""
