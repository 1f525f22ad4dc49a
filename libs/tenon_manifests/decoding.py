"""The slow path from JSON to typed objects, for input that the strict decoder refuses or that has
unknown fields.

`kubectl apply` drops a key that is `null`, and takes a number for a quantity and `2.0` for 2.
`decode_leniently` accepts the same, and says exactly what is wrong with anything else.
"""

from datetime import datetime
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

import msgspec
from msgspec import Raw, Struct

from tenon_manifests.cancellation import checkpoint
from tenon_manifests.errors import FieldError, FieldPath, excerpt, quoted, spelt, suggestion
from tenon_manifests.objects.base import ANYTHING, Object, Quantity
from tenon_model.quantity import QuantityError, format_quantity, parse_quantity

_S = TypeVar("_S", bound=Struct)
_Form = Literal["struct", "list", "map", "quantity", "scalar"]

_EXPECTED = {str: "text", int: "a whole number", float: "a number", bool: "true or false"}
_NO_SUCH_FIELD = ": no such field, so it has no effect"
_MOST_UNKNOWN_FIELDS = 10  # For one object.


def decode_leniently(value: object, struct: type[_S]) -> tuple[_S, list[str]]:
    """The typed object and a warning for each unknown field. Raises `FieldError`."""
    unknown: list[str] = []
    tidied = _tidy(value, struct, (), unknown)
    try:
        return msgspec.convert(tidied, struct), unknown
    except msgspec.ValidationError as error:
        raise FieldError((), excerpt(str(error))) from error


def field_of(warning: str) -> str:
    """Returns the path of the unknown field that a warning of `decode_leniently` is about."""
    return warning.partition(_NO_SUCH_FIELD)[0]


def has_unknown_fields(text: Raw | bytes, struct: type[Struct]) -> bool:
    try:
        _spelling_decoder(struct).decode(text)
    except msgspec.ValidationError:
        return True
    return False


@cache
def _spelling_decoder(struct: type[Struct]) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(_skeleton(struct))


@cache
def _skeleton(annotation: Any) -> Any:
    """A type that reads no values and refuses unknown fields, to check spelling at C speed."""
    form, inner = _form(annotation)
    if form == "list" and (item := _skeleton(inner)) is not Raw:
        return list.__class_getitem__(item) | None
    if form != "struct" or _unread(inner) is None:
        return Raw
    types = dict.fromkeys(_unread(inner) or (), Raw)
    types |= {name: _skeleton(each) for name, each in _fields(inner).items()}
    fields = [(name, each, None) for name, each in types.items()]
    return msgspec.defstruct(inner.__name__, fields, forbid_unknown_fields=True, gc=False) | None


@cache
def _fields(struct: type[Struct]) -> dict[str, Any]:
    """The type of each field, by the name that it has in JSON."""
    types: dict[str, Any] = {}
    for base in reversed(struct.__mro__):
        types |= getattr(base, "__annotations__", {})
    names = zip(struct.__struct_encode_fields__, struct.__struct_fields__, strict=True)
    return {written: types[name] for written, name in names}


@cache
def _unread(struct: type[Struct]) -> tuple[str, ...] | None:
    unread: str = getattr(struct, "unread", ANYTHING)
    tag = ("kind",) if issubclass(struct, Object) else ()
    return None if unread == ANYTHING else (*tag, *unread.split())


@cache
def _form(annotation: Any) -> tuple[_Form, Any]:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType):
        present = [each for each in arguments if each is not NoneType]
        return _form(present[0]) if len(present) == 1 else ("scalar", annotation)
    if origin is tuple:
        return "list", arguments[0]
    if origin is dict:
        return "map", arguments[1]
    if annotation == Quantity:
        return "quantity", annotation
    is_struct = isinstance(annotation, type) and issubclass(annotation, Struct)
    return ("struct" if is_struct else "scalar"), annotation


def _tidy(value: Any, annotation: Any, path: FieldPath, unknown: list[str]) -> object:
    if type(value) is annotation or annotation is Any:
        return value
    checkpoint()
    form, inner = _form(annotation)
    if form == "quantity":
        return _tidy_quantity(value, path)
    if form == "scalar":
        return _tidy_scalar(value, inner, path)
    if form == "list":
        if not isinstance(value, list):
            raise _misshapen(path, "a list", value)
        empty: object = "" if inner is str else {}
        items = (empty if each is None else each for each in value)
        return [_tidy(each, inner, (*path, index), unknown) for index, each in enumerate(items)]
    if not isinstance(value, dict):
        raise _misshapen(path, "a mapping", value)
    present = {name: each for name, each in value.items() if each is not None}
    if form == "struct":
        return _tidy_struct(present, inner, path, unknown)
    return {name: _tidy(each, inner, (*path, name), unknown) for name, each in present.items()}


def _tidy_struct(
    value: dict[str, object], struct: type[Struct], path: FieldPath, unknown: list[str]
) -> dict[str, object]:
    fields, unread = _fields(struct), _unread(struct)
    tidied = {}
    for name, each in value.items():
        if name in fields:
            tidied[name] = _tidy(each, fields[name], (*path, name), unknown)
        elif unread is not None and name not in unread and len(unknown) < _MOST_UNKNOWN_FIELDS:
            near = suggestion(name, [*fields, *unread])
            unknown.append(f"{spelt((*path, name))}{_NO_SUCH_FIELD}{near}")
    return tidied


def _tidy_quantity(value: object, path: FieldPath) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise _mismatch(path, "a quantity", value)
    try:
        amount = parse_quantity(value)
    except QuantityError as error:
        raise FieldError(path, excerpt(str(error))) from error
    return value.strip() if isinstance(value, str) else format_quantity(amount)


def _tidy_scalar(value: object, annotation: Any, path: FieldPath) -> object:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    try:
        return msgspec.convert(value, annotation)
    except msgspec.ValidationError:
        base = get_args(annotation)[0] if get_origin(annotation) is Annotated else annotation
    if base is datetime:
        raise _mismatch(path, "a time such as 2024-01-02T15:04:05Z", value)
    if base in (int, float) and type(value) in (int, base):
        raise FieldError(path, f"{_shown(value)} is out of range")
    hint = ""
    if base is str and not isinstance(value, dict | list):
        hint = "; put it in quotes"
    elif base is not str and isinstance(value, str) and (value.isdigit() or base is bool):
        hint = "; leave out the quotes"
    raise _mismatch(path, _EXPECTED.get(base, "a whole number or a percentage"), value, hint)


def _mismatch(path: FieldPath, expected: str, value: object, hint: str = "") -> FieldError:
    return FieldError(path, f"expected {expected}, found {_shown(value)}{hint}")


def _misshapen(path: FieldPath, expected: str, value: object) -> FieldError:
    """Reports a value that should be a list or a mapping.

    Text is not quoted, because it may hold secrets such as a container's `env`.
    """
    found = "text" if isinstance(value, str) else _shown(value)
    return FieldError(path, f"expected {expected}, found {found}")


def _shown(value: object) -> str:
    if isinstance(value, dict | list):
        return "a mapping" if isinstance(value, dict) else "a list"
    return quoted(value) if isinstance(value, str) else excerpt(str(value).lower(), 40)
