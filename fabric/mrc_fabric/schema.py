"""The base of every file format, and one clear message for whatever is wrong with a file."""

import difflib
import functools
import re
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    PlainSerializer,
    ValidationError,
    model_validator,
)
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails

from mrc_fabric import units
from mrc_fabric.documents import Document, Location
from mrc_fabric.errors import InputError, quoted

Rate = Annotated[
    float, BeforeValidator(units.parse_rate), PlainSerializer(lambda rate: f"{rate:.15g}b/s")
]
Duration = Annotated[
    float, BeforeValidator(units.parse_duration), PlainSerializer(lambda time: f"{time!r}s")
]
Share = Annotated[
    float, BeforeValidator(units.parse_share), PlainSerializer(lambda share: f"{share * 100:.15g}%")
]
Size = Annotated[int, BeforeValidator(units.parse_size)]


def lower_case(word: object) -> object:
    return word.strip().lower() if isinstance(word, str) else word


def one_or_many(value: object) -> object:
    return [value] if isinstance(value, str) else value


Name = Annotated[str, BeforeValidator(lower_case)]


def _known_format(version: object) -> int:
    if str(version) != "1":
        raise ValueError(f"this release reads format 1, not {quoted(version)}")
    return 1


FormatVersion = Annotated[Literal[1], BeforeValidator(_known_format)]

_EXPECTED = {
    "int_parsing": "a whole number",
    "int_parsing_size": "a smaller whole number",
    "int_type": "a whole number",
    "int_from_float": "a whole number",
    "bool_parsing": "true or false",
    "bool_type": "true or false",
    "string_type": "text",
    "list_type": "a list",
    "tuple_type": "a list",
    "dict_type": "a mapping",
    "less_than": "less than {lt}",
    "greater_than": "more than {gt}",
    "greater_than_equal": "{ge} or more",
    "less_than_equal": "{le} or less",
    "too_short": "a list of {min_length} or more",
    "too_long": "a list of {max_length} at most",
    "literal_error": "{expected}",
}


class KeyProblem(ValueError):
    """Raised by a check across keys, to blame one of them."""

    def __init__(self, problem: str, *location: str | int) -> None:
        super().__init__(problem)
        self.location = location


class Section(BaseModel):
    """A mapping in a user's file."""

    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)

    @classmethod
    def from_document(cls, document: Document) -> Self:
        try:
            return cls.model_validate(document.data)
        except ValidationError as error:
            raise document.error(*_explain(error.errors()[0])) from None

    @classmethod
    def from_values(cls, values: Mapping[str, object]) -> Self:
        """From a command line or a program. A value of None is as good as left out."""
        try:
            return cls.model_validate({k: v for k, v in values.items() if v is not None})
        except ValidationError as error:
            location, problem = _explain(error.errors()[0])
            raise InputError(": ".join((*map(str, location), problem))) from None

    def to_json(self) -> dict[str, Any]:
        """As it would stand in a file."""
        return self.model_dump(mode="json", by_alias=True, exclude_none=True)

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, data: Any) -> Any:
        if isinstance(data, cls):
            return data
        fields = _fields(cls)
        allowed = ", ".join(fields)
        if not isinstance(data, dict):
            raise ValueError(f"expected a mapping with keys from: {allowed}")
        for key in data:
            if key not in fields:
                raise KeyProblem(f"unknown key{_hint(cls, str(key))}; allowed: {allowed}", key)
        required = [key for key, field in fields.items() if field.is_required()]
        for key in required:
            if key not in data:
                raise KeyProblem(f"missing; required here: {', '.join(required)}", key)
        # A heading whose lines are all commented out is as good as left out.
        return {k: v for k, v in data.items() if v is not None or not _is_heading(fields[k])}


@functools.cache
def _fields(section: type[Section]) -> dict[str, FieldInfo]:
    """By their keys in a file."""
    return {field.alias or name: field for name, field in section.model_fields.items()}


def _is_heading(field: FieldInfo) -> bool:
    return (
        field.default_factory is dict or field.default == () or isinstance(field.default, Section)
    )


def _hint(section: type[Section], key: str) -> str:
    """What was likely meant by a key that the section does not have."""
    if ":" in key:
        return " (put a space after the colon)"
    if key[:1].isdigit():
        return " (a comma ends a value here, so write numbers without one)"
    if key in section.model_fields:
        return f" (did you mean {section.model_fields[key].alias}?)"
    for heading, field in _fields(section).items():
        inner = field.annotation
        if isinstance(inner, type) and issubclass(inner, Section) and key in _fields(inner):
            return f" (it belongs under {heading}, indented)"
    return _nearest(key, _fields(section))


def _nearest(word: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(word[:100], list(known), n=1)
    return f" (did you mean {close[0]}?)" if close else ""


def _explain(error: ErrorDetails) -> tuple[Location, str]:
    location = tuple(part for part in error["loc"] if part != "[key]")
    context, found = error.get("ctx", {}), error["input"]
    if cause := context.get("error"):
        return location + getattr(cause, "location", ()), str(cause)
    if error["type"] not in _EXPECTED:
        return location, error["msg"]
    problem = f"expected {_EXPECTED[error['type']].format(**context)}, found {quoted(found)}"
    if error["type"] == "literal_error":
        problem += _nearest(str(found), re.findall(r"'(\w+)'", context["expected"]))
    elif error["type"] == "tuple_type" and isinstance(found, dict):
        problem += " (start each item with a dash)"
    return location, problem
