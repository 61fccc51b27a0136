"""Passes an incident to the Airflow notifiers that a job names."""

from __future__ import annotations

import copy
import html
import inspect
import logging
import pkgutil
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any
from urllib.parse import urljoin

from markupsafe import escape

from metered_fetch.airflow.links import page_url
from metered_fetch.errors import SetupError
from metered_fetch.job.loader import errors_at
from metered_fetch.job.model import Job
from metered_fetch.job.sections import Notifier
from metered_fetch.traffic.runner import Incident

log = logging.getLogger(__name__)

LONGEST_TEXT = 2500
_HEADINGS = ("subject", "title", "summary")
_PLAIN = "{{ alert.subject }}\n\n{{ alert.text }}\n\n{{ alert.link }}"
_BODIES = {
    "html_content": (
        '<h3>{{ alert.subject }}</h3><p style="white-space: pre-wrap">{{ alert.text }}</p>'
        '<p><a href="{{ alert.link }}">{{ alert.link }}</a></p>'
    ),
    **dict.fromkeys(("text", "message", "message_body", "body", "description"), _PLAIN),
}


@dataclass(frozen=True)
class Alert:
    """`alert` in a notifier's templates and context."""

    kind: str
    job: str
    subject: str
    text: str
    link: str

    @classmethod
    def of(cls, incident: Incident) -> Alert:
        # Without a base URL, Airflow 3's own mails assume this one too.
        link = urljoin("http://localhost:8080", page_url(incident.job, incident.run))
        text = incident.text
        if len(text) > LONGEST_TEXT:
            # The ways out come last.
            text = f"{text[: LONGEST_TEXT - 900]}\n[...]\n{text[-900:]}"
        return cls(incident.kind, incident.job, _one_line(incident.subject), text, link)

    def through(self, quote: Callable[[str], str]) -> Alert:
        return Alert(**{name: quote(value) for name, value in asdict(self).items()})


def send(job: Job, incident: Incident, context: Any) -> None:
    """Tell every notifier. Raises only if none took it, as trying again would repeat the others' messages."""
    alert, failures = Alert.of(incident), 0
    for named in job.alerts.notify:
        try:
            _notify(named, alert, context)
        except Exception:
            failures += 1
            log.exception("%s did not take the alert %r.", named.notifier, alert.subject)
    if failures == len(job.alerts.notify):
        raise SetupError("No notifier took the alert. See the errors above.")


def check_notifiers(job: Job) -> None:
    """Raise JobError, with its place in the file, for each notifier that cannot be imported or called."""
    problems = []
    for number, named in enumerate(job.alerts.notify):
        try:
            _build(named)
        except SetupError as error:
            problems.append((("alerts", "notify", number), str(error)))
    if problems:
        raise errors_at(job, problems)


def _notify(named: Notifier, alert: Alert, context: Any) -> None:
    notifier = _build(named)
    environment = notifier.get_template_env(dag=context["dag"])
    # Calling the notifier would render every field alike, and on Airflow 2 swallow its errors.
    for name in notifier.template_fields:
        quoted = _with_alert(context, alert.through(_quoting(type(notifier), name)))
        setattr(notifier, name, notifier.render_template(getattr(notifier, name), quoted, environment))
    notifier.notify(_with_alert(context, alert))


def _with_alert(context: Any, alert: Alert) -> Any:
    extended = copy.copy(context)
    extended["alert"] = alert
    return extended


def _quoting(kind: type, field: str) -> Callable[[str], str]:
    """Return what keeps a site's text from meaning anything in this field."""
    if "html" in field:
        return escape
    if any("slack" in each.__module__ for each in kind.__mro__):
        # Slack reads <...> as a link or a mention, and unescapes only these three characters.
        return lambda text: html.escape(text, quote=False)
    return _one_line if field in (*_HEADINGS, "custom_headers") else str


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _build(named: Notifier) -> Any:
    try:
        kind = pkgutil.resolve_name(named.notifier)
    except Exception as error:
        raise SetupError(
            f"cannot import {named.notifier} ({error}); check the spelling, and install its provider"
        ) from None
    if not (isinstance(kind, type) and hasattr(kind, "notify") and hasattr(kind, "template_fields")):
        raise SetupError(f"{named.notifier} is not an Airflow notifier; name a subclass of BaseNotifier")
    try:
        return kind(**_defaults(kind, named.args) | copy.deepcopy(named.args))
    except Exception as error:
        raise SetupError(f"{named.notifier} refuses these `args`: {error}") from None


def _defaults(kind: Any, stated: dict[str, Any]) -> dict[str, Any]:
    """Fill in the message, in the arguments that notifiers commonly have for it."""
    takes = inspect.signature(kind).parameters
    templated = [name for name in kind.template_fields if name in takes]
    heading, body = (
        next((name for name in names if name in templated), None) for names in (_HEADINGS, _BODIES)
    )
    defaults: dict[str, Any] = {name: False for name in ("unfurl_links", "unfurl_media") if name in takes}
    if heading:
        defaults[heading] = "{{ alert.subject }}" if body else "{{ alert.subject }} {{ alert.link }}"
    if body and "template" not in stated:
        defaults[body] = _BODIES[body]
    return defaults
