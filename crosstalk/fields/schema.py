"""The selection of a field type for each parameter of a JSON Schema."""

from collections.abc import Mapping
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import core_schema

from crosstalk.fields.base import Field, TextField
from crosstalk.fields.choices import BooleanField, ChoiceField
from crosstalk.fields.dates import DateField
from crosstalk.fields.email_address import ContactField, EmailField
from crosstalk.fields.identifiers import IDENTIFIER_WORDS, IdentifierField
from crosstalk.fields.person_name import NameField
from crosstalk.fields.phone import PhoneField
from crosstalk.fields.postal_address import AddressField
from crosstalk.fields.quantities import DecimalField, IntegerField
from crosstalk.fields.times import DateTimeField, TimeField
from crosstalk.fields.value_types import Email, PersonName, PhoneNumber, PostalAddress

_FIELD_BY_FORMAT: dict[str, type[Field]] = {
    PersonName.schema_format: NameField,
    PhoneNumber.schema_format: PhoneField,
    Email.schema_format: EmailField,
    PostalAddress.schema_format: AddressField,
    "date": DateField,
    "time": TimeField,
    "date-time": DateTimeField,
}
_FIELD_BY_TYPE: dict[str, type[Field]] = {"integer": IntegerField, "number": DecimalField, "boolean": BooleanField}


class FieldSchemaGenerator(GenerateJsonSchema):
    """Adds the member names of an enum whose values are not strings, because users say the names."""

    def enum_schema(self, schema: core_schema.EnumSchema) -> dict[str, Any]:
        members, json_schema = schema["members"], super().enum_schema(schema)
        if all(isinstance(member.value, str) for member in members):
            return json_schema
        return json_schema | {"x-enum-varnames": [member.name for member in members]}


def build_fields(parameters: Mapping[str, Any]) -> dict[str, Field]:
    """Return a field for each property of the JSON Schema `parameters`. An unsupported type is free text."""
    definitions = parameters.get("$defs", {})
    return {name: _select_field(name, schema, definitions) for name, schema in parameters.get("properties", {}).items()}


def build_field(name: str, annotation: Any) -> Field:
    """Return the field for a parameter with the Python type `annotation`."""
    schema = TypeAdapter(annotation).json_schema(schema_generator=FieldSchemaGenerator)
    return _select_field(name, schema, schema.get("$defs", {}))


def _select_field(name: str, schema: Any, definitions: Mapping[str, Any]) -> Field:
    if not isinstance(schema, Mapping):  # JSON Schema allows `true` for any value
        return TextField(name, {})
    variants = [
        {**schema, **definitions.get(variant.get("$ref", "").rpartition("/")[2], {}), **variant}
        for variant in schema.get("anyOf", [schema])
        if isinstance(variant, Mapping) and variant.get("type") != "null"
    ] or [{}]
    if all("enum" in variant or "const" in variant for variant in variants):
        options = [option for variant in variants for option in variant.get("enum") or [variant.get("const")]]
        return ChoiceField(name, variants[0] | {"enum": [option for option in options if option is not None]})
    if {variant.get("format") for variant in variants} == {PhoneNumber.schema_format, Email.schema_format}:
        return ContactField(name, schema)
    types = [name for variant in variants for name in _list_types(variant)]
    if types == ["number", "string"]:  # pydantic's schema of a Decimal, which a float would round
        return DecimalField(name, variants[0] | {"is_exact": True})
    field_type = _FIELD_BY_FORMAT.get(variants[0].get("format", "")) or _FIELD_BY_TYPE.get("".join(types), TextField)
    field = field_type(name, variants[0])
    is_identifier = field.kind == "text" and types == ["string"] and "".join(field.name_words[-1:]) in IDENTIFIER_WORDS
    return IdentifierField(name, variants[0]) if is_identifier else field


def _list_types(schema: Mapping[str, Any]) -> list[str]:
    types = schema.get("type", [])
    return [name for name in ([types] if isinstance(types, str) else types) if name != "null"]
