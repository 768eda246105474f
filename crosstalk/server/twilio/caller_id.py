"""What Twilio's `From` field says about a caller, who may have withheld their number."""

import zlib

import phonenumbers

WITHHELD_CLIENT_COUNT = 16
"""Withheld calls are spread over this many clients. A client for each call would let a redial reset the limits."""
_PLACEHOLDER_NUMBERS = {"+266696687", "+86282452253", "+8656696", "+2562533", "+7378742833"}
"""ANONYMOUS, UNAVAILABLE, UNKNOWN, BLOCKED and RESTRICTED on a keypad, which some carriers send as the number."""


def is_dialable(caller: str) -> bool:
    """Return whether `caller` is a telephone number, which a carrier accepts as the caller ID of a transfer."""
    return caller not in _PLACEHOLDER_NUMBERS and phonenumbers.is_possible_number_string(
        caller, phonenumbers.UNKNOWN_REGION
    )


def get_client_key(caller: str, call_sid: str) -> str:
    """Return the client to which the server's limits count the call `call_sid` from `caller`."""
    if is_dialable(caller) or (":" in caller and "anonymous" not in caller.lower()):  # "sip:" or "client:"
        return caller
    return f"withheld:{zlib.crc32(call_sid.encode()) % WITHHELD_CLIENT_COUNT}"
