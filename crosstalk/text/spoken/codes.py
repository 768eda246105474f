"""The patterns of values that are read character by character: codes and telephone numbers."""

CODE = (
    r"(?<![\w°º-])(?!\d{1,4}[A-Z]{1,2}\b(?!-\w))(?![A-Z]{4,}-\d\d?\b(?!-))(?![\d.]+(?:X[\d.]+)+\b)"
    r"(?=[A-Z/-]{0,40}\d)(?=[\d/-]{0,40}[A-Z])[A-Z\d][A-Z\d/-]{1,60}[A-Z\d]\b"
)
"""Capitals with digits, but not 6PM, COVID-19 or 120X80."""
UK_POSTCODE = r"\b[A-Z]{1,2}\d[A-Z\d]? \d[ABD-HJLNP-UW-Z]{2}\b"
TELEPHONE_NUMBER = (
    r"(?<![\w.,])(?=(?:[+(). -]{0,3}\d){7})"
    r"(?:\+\d{1,15}(?: ?\(\d{1,4}\) ?\d{1,10})?(?:[ .-]\d{1,10}){0,6}"
    r"|(?:1[ -]?)?\(\d{2,5}\)[ -]?\d{2,8}(?:[ -]\d{2,8}){0,3}"
    r"|0\d{1,4}(?:\(\d{1,4}\)\d{4}|(?:[ -]\d{2,8}){1,4}|(?:\.\d\d){4})|(?:1[ .-])?[2-9]\d\d[ .-]\d{3}[ .-]\d{4})"
    r"(?![\d:]|[.,]\d)"
)
DIGIT_GROUPS = r"(?<![\w.,:/])\d+(?:-\d+)+(?![\d:/]|[.,]\d)"


def is_numeric_range(groups: list[str], *, has_unit: bool) -> bool:
    """Return whether the hyphenated `groups` of digits are a range, as 3-5 and 500-1000 are and 555-1234 is not."""
    if len(groups) != 2 or any(len(group) > 9 or (group[0] == "0" and group != "0") for group in groups):
        return False
    low, high = map(int, groups)
    if high <= low:
        return high < low <= 12  # opening hours, such as 9-5
    return has_unit or high < 1000 or (low % 10 == 0 and high % 50 == 0) or 1900 <= low < high < min(low + 50, 2100)
