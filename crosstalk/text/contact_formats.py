"""The national formats of phone numbers and postcodes, which both the form fields and endpointing test for."""

from functools import cache

import phonenumbers
from phonenumbers import PhoneNumberType

LETTER_POSTCODE_PATTERN = r"\b(?:[a-z]{1,2}\d[a-z\d]? ?\d[a-z]{2}|[a-z]\d[a-z] ?\d[a-z]\d)\b"
"""A British or Canadian postcode."""


@cache
def _get_mobile_length(region: str) -> int:
    """Return the number of digits in a mobile number of `region`, without its trunk prefix."""
    example = phonenumbers.example_number_for_type(region, PhoneNumberType.MOBILE)
    return len(phonenumbers.national_significant_number(example)) if example else 10


def parse_phone_number(digits: str, region: str | None) -> phonenumbers.PhoneNumber | None:
    """Return the number that `digits` are in `region`, or None. Without a `region`, they must start with "+"."""
    try:
        return phonenumbers.parse(digits, region)
    except phonenumbers.NumberParseException:
        return None


def compare_phone_length(digits: str, regions: tuple[str, ...]) -> int:
    """Return 0 if `digits` is a complete number in one of `regions`, -1 if it is too short and 1 if too long."""
    if digits.startswith("+"):
        if not (number := parse_phone_number(digits, None)):
            return 1 if len(digits) > 4 else -1
        region = phonenumbers.region_code_for_country_code(number.country_code or 0)
        national_digits = phonenumbers.national_significant_number(number)
        if phonenumbers.ndd_prefix_for_region(region, True) == "0":  # `parse` keeps it in an unfinished "+33 0 6 12"
            national_digits = national_digits.removeprefix("0")
        excess = len(national_digits) - _get_mobile_length(region)
        return 0 if phonenumbers.is_valid_number(number) else (excess > 0) - (excess < 0)
    excesses = []
    for region in regions:
        trunk_prefix = phonenumbers.ndd_prefix_for_region(region, True) or ""
        length = _get_mobile_length(region)
        number = parse_phone_number(digits, region)
        # North American numbers have one length, and their trunk prefix is optional.
        if (region == "US" and len(digits) == length) or (
            number and len(digits) >= length and region == regions[0] and phonenumbers.is_valid_number(number)
        ):
            return 0
        excesses.append(len(digits.removeprefix(trunk_prefix)) - length)
    return 0 if 0 in excesses else -1 if min(excesses) < 0 else 1
