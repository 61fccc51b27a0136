"""From a step and a row to a request, and to the identity that it is stored under."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping
from decimal import Decimal
from itertools import zip_longest
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, quote, unquote_plus, urlencode

from jinja2 import UndefinedError

from metered_fetch.errors import JobError, MeteredFetchError
from metered_fetch.job.model import Job
from metered_fetch.job.step_checks import value_types
from metered_fetch.job.step_roles import roles_of
from metered_fetch.job.step_templates import (
    NullValue,
    RowView,
    Variables,
    as_json,
    as_text,
    url_template,
    value_template,
)
from metered_fetch.job.templates import is_template, names_in, row_names_in
from metered_fetch.policy.job_secrets import is_secret_parameter, secret_parameters
from metered_fetch.policy.request import Request
from metered_fetch.policy.secrets import MASK, is_secret_name
from metered_fetch.policy.urls import param_dropper, with_params
from metered_fetch.sources.entry import locate
from metered_fetch.steps.rows import Row

_Fill = Callable[[str], object]
# Any other name in a template is a date, a page or a cursor.
_NOT_VALUES = {"row", "conn", "macros"}

_has_dot_segment = re.compile(r"[^?]*/(?:%2E){1,2}(?:[/?]|$)").match
_breaks_a_header = re.compile(r"[^\t\x20-\x7e]").search


class Turn(NamedTuple):
    """Where a list has got to."""

    page: int | None = None
    cursor: object = None
    link: str | None = None


class NoRequest(Exception):
    """A row's values make no request. The message says why, and quotes no secret."""


class _Masked:
    """Stands for `conn` or a secret field, and for any part of one."""

    def __getitem__(self, name: object) -> _Masked:
        return self

    def __str__(self) -> str:
        return MASK


class StepRequests:
    def __init__(self, job: Job, index: int, variables: Variables) -> None:
        self.step = step = job.discover.steps[index]
        self.role = roles_of(job.discover.steps)[index]
        self.first = Turn(step.paginate.first_page if step.paginate else None)
        texts = [text for _, text in step.templates()]
        self.is_dated = index in job.discover.dated_steps
        self._where, self._variables = f"{job.path or job.id}: discover.steps[{index}]", variables
        self._secret = set(filter(self._is_secret, texts))
        # A key that the job writes out is a secret too.
        written = (
            each for each in step.params.items() if isinstance(each[1], str) and not is_template(each[1])
        )
        self._secret |= {text for name, text in written if is_secret_parameter(name, text)}
        self._keys_in_url = [each for each in secret_parameters(step.url or "") if "{" not in each[1]]
        self._hidden = self._secret | {text for text in texts if row_names_in(text) & self.role.constant}
        self._masks = dict.fromkeys(self.role.secret, _Masked())
        self._drop_params = param_dropper(job.extract.drop_params)
        self._is_bare = (
            step.verb == "GET" and len(texts) == 1 and not (step.params or step.json_body or step.form)
        )
        types = value_types(job)
        self._json_names = {
            name for text in texts for name in row_names_in(text) if types.get(name) == "json"
        }

    def identity(self, row: Row, turn: Turn, apart: str = "") -> str:
        """Needs no secret. `apart` tells the request from the same one in another row's session."""
        variables = self._seen_by_templates({**row.values, **self._masks}, turn, _Masked())
        url = self._url(row, turn, variables)
        if self.step.url in self._secret:
            url = url.replace(quote(MASK), MASK)
        for name, value in self._keys_in_url:
            url = url.replace(f"{name}={value}", f"{name}={MASK}")
        if self._is_bare and not apart:
            return url

        def shown(text: str) -> object:
            return MASK if text in self._secret else self._filled(text, variables)

        def stable(text: str) -> object:
            """What holds from run to run: a template that holds a token, and the other values in it."""
            if text not in self._hidden:
                return self._filled(text, variables)
            used = sorted(row_names_in(text) - self.role.secret - self.role.constant)
            others = [variables[name] for name in sorted(names_in(text) - _NOT_VALUES)]
            return as_json([text, *(row.values.get(name) for name in used), *others])

        # Headers that are the same for every row and page tell no request from another.
        headers = {
            name: as_text(stable(text))
            for name, text in self.step.headers.items()
            if names_in(text) - _NOT_VALUES or row_names_in(text) - self.role.secret - self.role.constant
        }
        masked = {name: stable(text) for name, text in self.step.params.items() if self._hides_a_value(text)}
        if apart or masked:
            headers[""] = as_json([apart, masked])
        address = with_params(url, self._params(turn, shown)).replace(f"={quote(MASK)}", f"={MASK}")
        return Request(address, method=self.step.verb, headers=headers, body=self._body(stable)[0]).identity

    def request(self, row: Row, turn: Turn, fresh: Mapping[str, object], connections: object) -> Request:
        """`fresh` are the values that this task has got for itself, secrets among them."""
        variables = self._seen_by_templates({**row.values, **fresh}, turn, connections)
        secrets = [as_text(fresh[name]) for name in self.role.secret if fresh.get(name) is not None]

        def fill(text: str) -> object:
            value = self._filled(text, variables)
            if text in self._secret and value is not None:
                secrets.append(as_text(value))
            return value

        url = self._url(row, turn, variables)
        secrets += [unquote_plus(value) for _, value in self._keys_in_url]
        if turn.link and MASK in turn.link:
            url = _unmasked(url, self._url(row, self.first, variables))
        if self.step.url in self._secret:
            parts = re.findall(r"\{\{.*?\}\}", self.step.url)
            secrets += [as_text(fill(part)) for part in parts if self._is_secret(part)]
        headers = {
            name: as_text(value).strip()
            for name, text in self.step.headers.items()
            if (value := fill(text)) is not None
        }
        if broken := next((name for name, value in headers.items() if _breaks_a_header(value)), None):
            raise NoRequest(f"the value of the header {broken} is not one line of ASCII")
        body, content_type = self._body(fill)
        if content_type and "content-type" not in map(str.lower, headers):
            headers["Content-Type"] = content_type
        address = with_params(url, self._params(turn, fill))
        return Request(address, method=self.step.verb, headers=headers, body=body, secrets=tuple(secrets))

    def _is_secret(self, text: str) -> bool:
        return "conn" in names_in(text) or bool(row_names_in(text) & self.role.secret)

    def _hides_a_value(self, text: object) -> bool:
        """Say whether masking a parameter would also mask what tells one request from another."""
        if not isinstance(text, str) or text not in self._secret:
            return False
        return bool(row_names_in(text) - self.role.secret or names_in(text) - _NOT_VALUES)

    def _seen_by_templates(self, values: dict[str, Any], turn: Turn, connections: object) -> Variables:
        for name in self._json_names:
            if isinstance(values.get(name), str):
                values[name] = json.loads(values[name], parse_float=Decimal)
        return {
            **self._variables,
            "row": RowView(values),
            "cursor": turn.cursor,
            "page": turn.page,
            "conn": connections,
        }

    def _url(self, row: Row, turn: Turn, variables: Variables) -> str:
        if turn.link:
            return turn.link
        template = self.step.url or ""
        text = str(self._filled(template, variables, url_template))
        if "%2E" in text and not template.startswith("{{") and _has_dot_segment(text):
            raise NoRequest("`.` and `..` cannot be a part of a URL's path")
        url = locate(text, row.base or "http://invalid./")
        if url is None or url.startswith("http://invalid./"):
            what = "its url" if template in self._secret else repr(text[:80])
            raise NoRequest(f"{what} is not an http or https URL")
        return self._drop_params(url)

    def _params(self, turn: Turn, fill: _Fill) -> dict[str, Any]:
        # A link to the next page is complete, but for the keys that a site leaves out of it.
        stated = {
            name: value
            for name, value in self.step.params.items()
            if not turn.link or is_secret_name(name) or (isinstance(value, str) and value in self._secret)
        }
        return _as_pairs(stated, fill)

    def _body(self, fill: _Fill) -> tuple[bytes | None, str | None]:
        step = self.step
        if step.json_body is not None:
            return as_json(_with_values(step.json_body, fill)).encode(), "application/json"
        if step.form:
            form = urlencode(_as_pairs(step.form, fill), doseq=True, errors="replace")
            return form.encode(), "application/x-www-form-urlencoded"
        if step.body is not None:
            return as_text(fill(step.body)).encode(errors="replace"), "text/plain; charset=utf-8"
        return None, None

    def _filled(
        self,
        text: str,
        variables: Variables,
        compiled: Callable[[str], Callable[[Variables], object]] = value_template,
    ) -> object:
        try:
            return compiled(text)(variables)
        except MeteredFetchError:
            raise
        except Exception as error:
            if nulls := sorted(name for name in row_names_in(text) if variables["row"][name] is None):
                raise NoRequest(f"row.{nulls[0]} is null") from None
            is_unset = isinstance(error, NullValue | UndefinedError)
            cause = "a value that it uses is not set" if is_unset else type(error).__name__
            cause = cause if self._is_secret(text) or not str(error) else f"{type(error).__name__}: {error}"
        # Raised out here so that no traceback chains to an error that quotes a connection's values.
        raise JobError(f"{self._where}: a template could not be rendered ({cause}). Correct it.")


def _unmasked(link: str, first: str) -> str:
    """Put the secrets of the first page's URL back in a stored link, where they stood in its path or query."""
    address, _, query = link.partition("?")
    own_address, _, own_query = first.partition("?")
    parts = zip_longest(address.split("/"), own_address.split("/")[: address.count("/") + 1], fillvalue=MASK)
    own = dict(parse_qsl(own_query))
    hidden = {name: own[name] for name, value in parse_qsl(query) if value == MASK and name in own}
    address = "/".join(theirs if theirs != MASK else ours for theirs, ours in parts)
    return with_params(f"{address}?{query}" if query else address, hidden)


def _with_values(value: object, fill: _Fill) -> Any:
    """Fill the templates in a body. A null that one gives is left out, and one that is written out stays."""
    if isinstance(value, str):
        return fill(value)
    if isinstance(value, list):
        return [
            made for member in value if (made := _with_values(member, fill)) is not None or member is None
        ]
    if isinstance(value, dict):
        members = ((name, member, _with_values(member, fill)) for name, member in value.items())
        return {name: made for name, member, made in members if made is not None or member is None}
    return value


def _as_pairs(stated: Mapping[str, object], fill: _Fill) -> dict[str, Any]:
    return {
        name: [as_text(member) for member in value if member is not None]
        if isinstance(value, list)
        else as_text(value)
        for name, value in _with_values(dict(stated), fill).items()
        if value is not None
    }
