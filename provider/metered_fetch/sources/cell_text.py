"""A spreadsheet cell's value as the text that its owner sees."""

from __future__ import annotations

import re
from datetime import date, datetime, time, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal

_TOKEN = re.compile(
    r'"(?P<quoted>[^"]*)"|\\(?P<escaped>.)|\[\$(?P<currency>[^]-]*)[^]]*\]|\[[^]]*\]|[_*].|(.)'
)
_match_number = re.compile(r"([^0#]*)([0#,]*[0#])(?:\.(0*)(#*))?([^0#]*)").fullmatch
# Private-use stand-ins keep quoted digits and percent signs apart from the format's own.
_HIDE = str.maketrans("0#%", "\ue000\ue001\ue002")
_SHOW = str.maketrans("\ue000\ue001\ue002", "0#%")


def cell_text(value: object, number_format: str | None) -> str:
    """Dates come out in ISO 8601, since how a workbook shows them depends on the computer that opens it."""
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        return _number(Decimal(f"{value:.15g}" if isinstance(value, float) else value), number_format or "")
    if isinstance(value, datetime):
        shows_time = "h" in (number_format or "").lower() and value.time() != time()
        return value.isoformat(" ", "seconds") if shows_time else value.date().isoformat()
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        minutes, seconds = divmod(round(value.total_seconds()), 60)
        return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return str(value)


def _number(number: Decimal, number_format: str) -> str:
    sections = number_format.split(";")
    has_own_sign = number < 0 and len(sections) > 1
    pattern = _TOKEN.sub(_shown, sections[has_own_sign])
    sign = "-" if number < 0 and not (has_own_sign and re.search("[-(]", pattern)) else ""
    if match := _match_number(pattern):
        before, whole, fixed, optional, after = match.groups("")
        scaled = abs(number) * (100 if "%" in pattern else 1)
        step = Decimal(1).scaleb(-len(fixed + optional))
        integer, _, fraction = f"{scaled.quantize(step, ROUND_HALF_UP, Context(prec=999)):f}".partition(".")
        integer = f"{int(integer):,}" if "," in whole else integer.zfill(whole.count("0"))
        fraction = fraction.rstrip("0").ljust(len(fixed), "0")
        return f"{sign}{before}{integer}{'.' * bool(fraction)}{fraction}{after}".translate(_SHOW)
    digits = f"{number:f}"
    if digits.isdigit() and re.fullmatch(r"[0 ()./-]+", pattern) and len(digits) <= pattern.count("0"):
        padded = iter(digits.zfill(pattern.count("0")))  # A code such as 00000-0000.
        return "".join(next(padded) if mark == "0" else mark for mark in pattern)
    return digits


def _shown(token: re.Match[str]) -> str:
    literal = token["quoted"] or token["escaped"] or token["currency"]
    return literal.translate(_HIDE) if literal else token[4] or ""
