"""Webhooks: `outbox` queues events in the store, `payloads` renders them, and `dispatcher` sends them."""
