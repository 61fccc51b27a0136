"""What a DAG run asks of its job, by parameters or asset events."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from metered_fetch.airflow.sdk import Param
from metered_fetch.airflow.version_compat import triggering_events
from metered_fetch.errors import MeteredFetchError
from metered_fetch.job.spelling import did_you_mean
from metered_fetch.operators.identity import run_type

_NAMES = ("date", "replay", "accept", "urls")


def dag_params() -> dict[str, Any]:
    return {
        "date": Param(
            None,
            type=["null", "string"],
            description="Work on the run of this day or time, instead of starting a new one.",
        ),
        "replay": Param(
            False, type="boolean", description="Fetch that run's dead letters again, and republish."
        ),
        "accept": Param(False, type="boolean", description="Override the checks that refused that run."),
        "full": Param(
            False,
            type="boolean",
            description="Fetch every page this once, whether it seems to have changed or not.",
        ),
        "urls": Param(
            None,
            type=["null", "array"],
            description="Fetch only these URLs of the job's own sites, one on each line.",
        ),
    }


@dataclass(frozen=True)
class Parameters:
    date: str | None = None
    replay: bool = False
    accept: bool = False
    seen_at: float | None = None
    """Set by the dashboard's Accept."""
    full: bool = False
    urls: list[str] | None = None
    by_event: bool = False

    @classmethod
    def of(cls, context: Any) -> Parameters:
        by_event = run_type(context).endswith("set_triggered")  # An asset, or on Airflow 2 a dataset.
        urls = _urls_of_events(context) if by_event else None
        declared = context["dag"].params
        if not all(name in declared for name in _NAMES):
            # In a hand-written DAG a parameter called `date` may mean something else.
            return cls(urls=urls, by_event=by_event)
        conf = context["dag_run"].conf or {}
        for name in conf:
            # Ignoring it would start a full run, and pay for it.
            if name not in declared and (hint := did_you_mean(name, (*_NAMES, "full"))):
                raise MeteredFetchError(f"This run has the unknown parameter {name!r}{hint}")
        given = {**context["params"], **conf}
        for name in ("replay", "accept"):
            if given[name] is True and not (given["date"] or "").strip():
                raise MeteredFetchError(
                    f"`{name}` is for an earlier run. Name that with the parameter `date`."
                )
        return cls(
            date=(given["date"] or "").strip() or None,
            replay=given["replay"] is True,
            accept=given["accept"] is True,
            seen_at=seen_at if isinstance(seen_at := given.get("seen_at"), float | int) else None,
            full=given.get("full") is True,
            urls=urls if by_event else url_list(given["urls"] or None, "The parameter `urls`"),
            by_event=by_event,
        )


def url_list(value: object, what: str) -> list[str] | None:
    if value is None:
        return None
    urls = value.splitlines() if isinstance(value, str) else value
    if not isinstance(urls, Sequence) or not all(isinstance(url, str) for url in urls):
        raise MeteredFetchError(f"{what} must be a URL or a list of URLs.")
    return [url.strip() for url in urls if url.strip()]


def _urls_of_events(context: Any) -> list[str] | None:
    """Return the URLs of all the events that started the run. One event without any asks for a full run."""
    urls: set[str] = set()
    events = list(triggering_events(context))
    for event in events:
        extra = event.extra or {}
        # A watcher's event keeps what its trigger sent under `payload`.
        stated = (
            extra["payload"] if "urls" not in extra and isinstance(extra.get("payload"), Mapping) else extra
        )
        if (listed := url_list(stated.get("urls"), "`urls` in an asset event's extra")) is None:
            return None
        urls.update(listed)
    return sorted(urls) if events else None
