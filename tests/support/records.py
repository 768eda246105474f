"""Small stored records, for tests of the stores and of what reads them."""

from decimal import Decimal

from crosstalk.store.desk_models import Order, OrderItem
from crosstalk.store.models import Session, Turn


def build_order(number="AB-12", **overrides):
    item = OrderItem(product_code="T1", product="Oak table", quantity=2, price=Decimal("19.99"))
    fields = {"name": "Sample Customer", "address": "1 Sample Road", "currency": "USD", "items": [item]}
    return Order(id=number, **fields | overrides)


def build_turn(index, text="hello", **overrides):
    """Return a turn of the caller if `index` is even, or else of the agent."""
    role, speaker = ("assistant", "agent") if index % 2 else ("user", "caller")
    return Turn(index=index, text=text, **{"role": role, "speaker": speaker, "mode": "chat"} | overrides)


async def save_conversation(store, session_id, *texts, **overrides):
    """Store and return a session whose turns have `texts`, alternating between the caller and the agent."""
    session = Session(id=session_id, **overrides)
    await store.save_session(session)
    for index, text in enumerate(texts):
        await store.save_turn(session_id, build_turn(index, text, at=session.started, mode=session.mode))
    return session
