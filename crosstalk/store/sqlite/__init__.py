"""The default store: one SQLite file in the data directory, which several processes may share."""
