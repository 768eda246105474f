"""The store for more than one machine: a MongoDB server or replica set.

As in SQLite, a record is JSON text in `body`, so money stays exact and no user input becomes a field name. A MongoDB
document is called a row here, to distinguish it from a document of the knowledge base.
"""
