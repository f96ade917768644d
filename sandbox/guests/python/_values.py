"""Values on their way out, as JSON that loses nothing."""

import base64
import dataclasses
import datetime
import decimal
import enum
import json
import math
import types
from collections.abc import Iterable, Mapping
from typing import Any

BINARY = (bytes, bytearray, memoryview)


def contiguous(data: bytes | bytearray | memoryview) -> memoryview:
    """Returns data in one piece, which takes a copy only for a view with a step."""
    view = memoryview(data)
    return view if view.c_contiguous and view.nbytes else memoryview(view.tobytes())


def readable(value: Any) -> Any:
    """Returns value in the types that JSON has."""
    if type(value) in (str, int, bool, types.NoneType):
        return value
    match value:
        case enum.Enum():
            return readable(value.value)
        case float() if not math.isfinite(value):
            return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
        case str() | int() | float():
            return value
        case list() | tuple():
            return [readable(item) for item in value]
        case Mapping():
            pairs = [[readable(key), readable(item)] for key, item in value.items()]
            result = {key if isinstance(key, str) else encode(key): item for key, item in pairs}
            return result if len(result) == len(pairs) else pairs
        case datetime.date() | datetime.time():
            return value.isoformat()
        case decimal.Decimal():
            return format(value, "f") if value.is_finite() and abs(value.adjusted()) < 100 else str(value)
        case bytes() | bytearray() | memoryview():
            data = contiguous(value)
            try:
                return str(data, "utf-8")
            except UnicodeDecodeError:
                return "base64:" + base64.b64encode(data).decode()
        case set() | frozenset():
            try:
                return readable(sorted(value))
            except TypeError:
                return readable(sorted(value, key=repr))
        case BaseException() | type():
            return repr(value)
        case _ if dataclasses.is_dataclass(value):
            return {field.name: readable(getattr(value, field.name)) for field in dataclasses.fields(value)}
        case Iterable():
            return [readable(item) for item in value]
    text = str(value)
    return readable(vars(value)) if text == object.__repr__(value) and hasattr(value, "__dict__") else text


encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
decode = json.JSONDecoder().decode


def to_json(value: Any) -> bytes:
    try:
        text = encode(readable(value))
    except RecursionError:
        raise ValueError("the result contains itself, or is nested too deeply") from None
    return to_utf8(text)


def to_utf8(text: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError:  # half of a surrogate pair
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").encode()
