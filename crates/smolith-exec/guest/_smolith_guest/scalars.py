"""Dates, times, exact numbers and paths."""

from __future__ import annotations

from .values import is_instance

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from .values import Decoder, Encoder


def encode(encoder: Encoder, value: Any) -> Any:
    if is_instance(value, "datetime", "datetime") or is_instance(value, "datetime", "time"):
        tag = "datetime" if is_instance(value, "datetime", "datetime") else "time"
        return {"$": tag, "v": value.isoformat(), "zone": zone_name(value.tzinfo), "fold": value.fold}
    if is_instance(value, "datetime", "date"):
        return {"$": "date", "v": value.isoformat()}
    if is_instance(value, "datetime", "timedelta"):
        parts = [value.days, value.seconds, value.microseconds]
        return {"$": "timedelta", "parts": parts, "v": value.total_seconds(), "text": str(value)}
    if is_instance(value, "decimal", "Decimal"):
        return {"$": "decimal", "v": str(value)}
    if is_instance(value, "uuid", "UUID"):
        return {"$": "uuid", "v": str(value)}
    if is_instance(value, "pathlib", "PurePath"):
        return {"$": "path", "v": encoder.encode(str(value))}
    if is_instance(value, "fractions", "Fraction"):
        return _of_parts(encoder, "fraction", value, value.numerator, value.denominator)
    if isinstance(value, complex):
        return _of_parts(encoder, "complex", value, value.real, value.imag)
    if isinstance(value, range):
        return _of_parts(encoder, "range", value, value.start, value.stop, value.step)
    return NotImplemented


def _of_parts(encoder: Encoder, tag: str, value: object, *parts: object) -> dict[str, Any]:
    return {"$": tag, "parts": encoder.each(parts, 2), "text": str(value)}


def zone_name(zone: object) -> str | None:
    """The name of a zoneinfo or pytz time zone."""
    return getattr(zone, "key", None) or getattr(zone, "zone", None)


def named_zone(name: str | None) -> Any:
    """The zone, if this side has its rules. ZoneInfo refuses names that leave its folders."""
    if name is None:
        return None
    from zoneinfo import ZoneInfo

    try:
        return ZoneInfo(name)
    except LookupError:
        return None


def _read_time(_: Decoder, form: dict[str, Any]) -> Any:
    import datetime

    kind = {"date": datetime.date, "time": datetime.time, "datetime": datetime.datetime}[form["$"]]
    value = kind.fromisoformat(form["v"])  # type: ignore[attr-defined]
    if zone := named_zone(form.get("zone")):
        value = value.replace(tzinfo=zone)
    return value.replace(fold=1) if form.get("fold") else value


def _integers(decoder: Decoder, form: dict[str, Any]) -> list[int]:
    parts = decoder.decode(form["parts"])
    if not all(type(part) is int and part.bit_length() < 100_000 for part in parts):
        raise ValueError(f"a {form['$']} is made of integers")
    return parts


def _read_timedelta(decoder: Decoder, form: dict[str, Any]) -> Any:
    from datetime import timedelta

    return timedelta(*_integers(decoder, form))


def _read_decimal(_: Decoder, form: dict[str, Any]) -> Any:
    from decimal import Decimal

    return Decimal(str(form["v"]))


def _read_fraction(decoder: Decoder, form: dict[str, Any]) -> Any:
    from fractions import Fraction

    return Fraction(*_integers(decoder, form))


def _read_uuid(_: Decoder, form: dict[str, Any]) -> Any:
    from uuid import UUID

    return UUID(form["v"])


def _read_path(decoder: Decoder, form: dict[str, Any]) -> Any:
    from pathlib import Path

    return Path(decoder.decode(form["v"]))


READERS: dict[str, Callable[[Decoder, dict[str, Any]], Any]] = {
    **dict.fromkeys(("date", "time", "datetime"), _read_time),
    "timedelta": _read_timedelta,
    "decimal": _read_decimal,
    "fraction": _read_fraction,
    "uuid": _read_uuid,
    "path": _read_path,
    "complex": lambda decoder, form: complex(*decoder.decode(form["parts"])),
    "range": lambda decoder, form: range(*_integers(decoder, form)),
}
