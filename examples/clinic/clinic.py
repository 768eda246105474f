"""A clinic's booking line. Crosstalk asks for each parameter, validates it, and takes corrections."""

from datetime import date, datetime
from typing import Literal

import crosstalk
from crosstalk import PersonName, PhoneNumber

Visit = Literal["consultation", "vaccination", "blood test"]
appointments: dict[datetime, tuple[str, date, str, Visit]] = {}  # a real clinic would use its calendar


def check_slot(slot: datetime) -> dict[str, str] | None:
    if slot < datetime.now(slot.tzinfo):
        return {"slot": "That time has passed."}
    if slot.weekday() > 4 or not 9 <= slot.hour < 17:
        return {"slot": "We're open on weekdays from 9 am to 5 pm."}
    return {"slot": "That time is taken."} if slot in appointments else None


@crosstalk.tool(
    when=["book", "an appointment", "see a doctor", "see the doctor"],
    questions={"visit": "Is it for a consultation, a vaccination or a blood test?", "slot": "When can you come in?"},
    reasons={"birth_date": "We use it to find your record.", "phone": "We call you if the time has to change."},
    check=check_slot,
    confirm="I'll book a {visit} on {slot} for {name}, born {birth_date}, phone {phone}.",
)
def book_appointment(visit: Visit, slot: datetime, name: PersonName, birth_date: date, phone: PhoneNumber) -> str:
    """Book a new appointment at the clinic."""
    appointment = (name, birth_date, phone, visit)
    if appointments.setdefault(slot, appointment) != appointment:
        return "Sorry, another patient has just taken that time."
    return "You're booked. Please arrive ten minutes early."


@crosstalk.tool(read_only=True, when=["are you open", "do you open", "do you close", "your hours", "opening hours"])
def get_opening_hours() -> str:
    """The clinic's opening hours."""
    return "We're open on weekdays from 9 am to 5 pm."
