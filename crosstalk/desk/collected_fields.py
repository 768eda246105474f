"""The values that a customer has given, as they are in the session's state."""

from typing import Any

from crosstalk.desk.message_draft import MessageState
from crosstalk.desk.orders.state import OrderLookupState
from crosstalk.dialog.forms.slot_filler import Slots
from crosstalk.dialog.forms.tool_form import FormRecord
from crosstalk.dialog.state import DialogState
from crosstalk.store.models import Session


def collect_fields(session: Session) -> dict[str, Any]:
    """Return the name given for an order, the accepted values of the open forms, and the contact of a message."""
    names = OrderLookupState.from_session_state(session.state).given_names
    values: dict[str, Any] = {"name_given": names[-1]} if names else {}
    form_slots = [FormRecord.model_validate(record).slots for record in DialogState(session).forms]
    for slots in (*form_slots, Slots.model_validate(MessageState(session).contact_slots)):
        values |= {name: value for name, value in slots.values.items() if name not in slots.rejected}
    return values
