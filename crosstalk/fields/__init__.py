"""Typed fields: parsing of a tool's arguments from what a user says, and the questions and read-backs for them.

Everything here is synchronous and free of I/O. Values and drafts are JSON, so a session can store them.
"""

from crosstalk.fields.base import Field, ParseContext, ParseResult
from crosstalk.fields.extraction import extract_values
from crosstalk.fields.schema import FieldSchemaGenerator, build_field, build_fields

__all__ = [
    "Field",
    "FieldSchemaGenerator",
    "ParseContext",
    "ParseResult",
    "build_field",
    "build_fields",
    "extract_values",
]
