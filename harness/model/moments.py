"""Dates as runs hold them: in UTC and to the second, so that they sort as text."""

import re
from datetime import datetime, timezone

import msgspec


def parse_moment(text: str) -> datetime:
    """Parse an RFC 3339 time and return it in UTC. A time without a zone is in UTC already. Raises ValueError."""
    try:
        moment = msgspec.convert(text, datetime)
        return moment.replace(tzinfo=moment.tzinfo or timezone.utc).astimezone(timezone.utc)
    except (msgspec.ValidationError, OverflowError):
        raise ValueError(f"'{text[:40]}' is not a date such as 2026-12-25T09:30:00Z") from None


def parse_date(text: str) -> datetime:
    """Parse a date as people type one: the time, or its seconds, may be left out. Raises ValueError."""
    text = text.strip()
    short = re.fullmatch(r"(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d))?(Z|[-+]\d\d:\d\d)?", text, re.IGNORECASE)
    if not short:
        return parse_moment(text)
    day, time, zone = short.groups()
    return parse_moment(f"{day}T{time or '00:00'}:00{zone or ''}")


def in_utc(text: str) -> str:
    """Return an RFC 3339 time in the form that runs hold."""
    return parse_moment(text).isoformat(timespec="seconds").replace("+00:00", "Z")
