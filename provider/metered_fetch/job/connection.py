"""Reads a connection as people fill in its form: what can mean only one thing is taken, and the rest is named."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any

from pydantic import ValidationError

from metered_fetch.errors import SetupError
from metered_fetch.job.account import Account
from metered_fetch.job.sections import Budget
from metered_fetch.job.spelling import did_you_mean
from metered_fetch.job.validation import plain_message
from metered_fetch.job.values import parse_rate

_EXTRAS = [name for name in Account.model_fields if name not in ("conn_id", "base_url", "key")]
_NUMBER = r"\d[\d.,]*|[.,]\d+"
_PERIODS = {"s": "s|secs?|seconds?", "m": "m|mins?|minutes?", "h": "h|hrs?|hours?", "d": "d|days?"}
_RATE = re.compile(
    rf"({_NUMBER})\s*(?:(?:r|reqs?|requests?)?\s*(?:/|per|an?|p)\s*(\d*)\s*({'|'.join(_PERIODS.values())}))?"
)
_PRICE = re.compile(
    rf"([$€£]|[A-Z]{{3}})?\s*(\d+(?:\.\d*)?E[-+]?\d{{1,2}}|{_NUMBER})\s*([$€£]|[A-Z]{{3}})?"
    r"(?:\s*(?:/|PER)\s*(1[ ,]?000|1K|UNIT))?"
)
_SYMBOLS = {"$": "USD", "€": "EUR", "£": "GBP"}


class WrongConnection(SetupError):
    """`problems` says what is wrong, by the name of the value."""

    problems: dict[str, str]


def read_connection(
    conn_id: str,
    base_url: str | None,
    login: str | None,
    password: str | None,
    extra: Mapping[str, Any],
    vendors: Callable[[], list[str]],
) -> Account:
    """The form shows `login` as Vendor. `vendors` lists the installed ones."""
    # Airflow's forms save the fields left blank, too.
    given = {name: value.strip() if isinstance(value, str) else value for name, value in extra.items()}
    stated = {name: value for name, value in given.items() if value not in (None, "", [], {})}
    readers: dict[str, Callable[[], dict[str, Any]]] = {
        "vendor": lambda: {"vendor": _vendor((login or "").strip(), stated.get("vendor"), vendors())},
        "rate": lambda: {"rate": _rate(str(stated["rate"]))},
        "price": lambda: _price(stated["price"], stated.get("currency")),
    }
    problems = {}
    for name, read in readers.items():
        try:
            stated |= read() if name in stated or name == "vendor" else {}
        except ValueError as error:
            problems[name] = str(error)
            stated.pop(name, None)
    try:
        account = Account.model_validate(
            {**stated, "conn_id": conn_id, "base_url": base_url or None, "key": (password or "").strip()}
        )
    except ValidationError as error:
        # Built from locations and messages only: pydantic's own text would quote the key.
        for details in error.errors():
            *parents, last = map(str, details["loc"])
            problems[".".join([*parents, last])] = (
                _unknown(last, list(Budget.model_fields) if parents else _EXTRAS)
                if details["type"] == "extra_forbidden"
                else 'write it like {"per_month": 5000}'
                if details["type"] == "model_type"
                else plain_message(details)
            )
    if not problems:
        return account
    lines = (f"  - {name}: {problem}" for name, problem in problems.items())
    wrong = WrongConnection("\n".join([f"Connection {conn_id!r} cannot be used:", *lines]))
    wrong.problems = problems
    raise wrong


def _unknown(name: str, known: list[str]) -> str:
    return f"there is no such setting{did_you_mean(name, known) or '; there are ' + ', '.join(known)}"


def _vendor(login: str, in_extra: object, known: list[str]) -> str:
    def match(text: str) -> str | None:
        letters = re.sub(r"[\W_]", "", text.lower())
        named = [
            name
            for name in known
            if re.fullmatch(rf"{re.sub(r'[^a-z0-9]', '', name.lower())}(api|com|io)?", letters)
        ]
        return text if text in known else named[0] if len(named) == 1 else None

    choices = f"one of {', '.join(known)}"
    if in_extra is None and not login:
        # Guessing `direct` would bypass a vendor; guessing a vendor would hand it another's key.
        raise ValueError(
            f"it names no vendor; set Vendor in the form, or `vendor` in the extra, to {choices}"
        )
    text = login if in_extra is None else str(in_extra)
    if (vendor := match(text)) is None:
        # Some vendors have their key sent as a login, so a login is not quoted.
        what = "what the form has under Vendor" if in_extra is None else repr(text)
        hint = did_you_mean(text, known) or "; another vendor needs its package installed"
        raise ValueError(f"{what} is not {choices}{hint}")
    if (other := match(login)) not in (None, vendor):
        raise ValueError(f"the form says {other} and the extra says {vendor}; remove one of them")
    return vendor


def _rate(text: str) -> str:
    """The form asks for requests a second, so that is what a bare number means."""
    rate = text.lower()
    if match := _RATE.fullmatch(rate):
        rate = f"{_number(match[1]):f}/{match[2] or ''}{(match[3] or 's')[0]}"
    try:
        parse_rate(rate)
    except ValueError:
        raise ValueError(f"{text!r} is not a rate; write it like 20/s, 600/m or unlimited") from None
    return rate


def _price(value: object, currency: object) -> dict[str, Any]:
    text = str(value)
    match = _PRICE.fullmatch(text.upper())
    if not match or not all(map(_is_currency, filter(None, match.group(1, 3)))):
        raise ValueError(f"{text!r} is not a price; write what one unit costs, like 0.002 or $2 per 1000")
    price = _number(match[2]) / (1 if match[4] in (None, "UNIT") else 1000)
    marks = [mark for mark in (currency, match[3], match[1]) if mark]
    # Many currencies are dollars.
    codes = [_SYMBOLS.get(str(mark), str(mark).upper()) for mark in marks if mark != "$"]
    if len(set(codes)) > 1 or ("$" in marks and {"EUR", "GBP"} & set(codes)):
        raise ValueError(f"{text!r} does not agree with the currency {marks[0]}; name only one")
    return {"price": price, "currency": currency or next(iter(codes), "USD")}


def _is_currency(mark: str) -> bool:
    from babel.numbers import is_currency  # Few prices need it, and every command reads a connection.

    return mark in _SYMBOLS or is_currency(mark)


def _number(text: str) -> Decimal:
    """A point is a decimal point. So is a comma, unless it could as well stand between thousands."""
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        readings = f"{text.replace(',', '')} or {Decimal(text.replace(',', '.')).normalize():f}"
        raise ValueError(f"{text} could mean {readings}; write the one that is meant")
    if text.count(",") + text.count(".") > 1:
        raise ValueError(f"{text} is not a plain number; leave out the separators between thousands")
    return Decimal(text.replace(",", "."))
