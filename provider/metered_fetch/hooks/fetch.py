"""Fetches pages from Python, under the same pace, robots rules, retries and budgets as a job."""

from __future__ import annotations

import json as jsonlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import datetime, timezone
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, overload

import requests
from airflow.providers.http.hooks.http import HttpHook

from metered_fetch.airflow import provider_info
from metered_fetch.airflow.sdk import AirflowException, get_current_context
from metered_fetch.errors import MeteredFetchError, SetupError
from metered_fetch.job.account import Account
from metered_fetch.job.sections import DIRECT
from metered_fetch.job.values import UNLIMITED, format_rate
from metered_fetch.operators import identity
from metered_fetch.operators.source import job_for_urls
from metered_fetch.policy.reasons import Check
from metered_fetch.policy.request import Request
from metered_fetch.policy.secrets import mask

if TYPE_CHECKING:
    from metered_fetch.policy.envelope import Envelope
    from metered_fetch.runs.deployment import Deployment
    from metered_fetch.traffic.reply_handler import FetchResult
    from metered_fetch.traffic.robots_cache import RobotsCache
    from metered_fetch.vendors.base import Vendor


class PageFailed(MeteredFetchError):
    """A page failed a check, or could not be had. `envelope` is its last answer, if there was one."""

    def __init__(
        self, url: str, check: str, expected: str, actual: str, envelope: Envelope | None = None
    ) -> None:
        super().__init__(url, check, expected, actual)
        self.url, self.check, self.expected, self.actual = self.args
        self.envelope = envelope

    def __str__(self) -> str:
        return mask(
            f"{self.url} failed the check `{self.check}`: expected {self.expected}, got {self.actual}."
        )


class MeteredFetchHook(HttpHook):
    """Fetches pages through a vendor, or directly.

    In a task, the idempotency keys come from the task and its logical date, so a retry is replayed for free.

    :param conn_id: A `metered_fetch` connection. Default: fetch directly.
    :param job_id: What spend and attempt rows are filed under. Default: `<dag id>.<task id>`, or `hook`.
    :param settings: Blocks of a job file: `fetch`, `retry`, `expect`, `budget`, `hosts`, `extract`, `output`.
    """

    conn_name_attr = "conn_id"
    default_conn_name = DIRECT
    conn_type = provider_info.CONNECTION_TYPE
    hook_name = provider_info.HOOK_NAME

    def __init__(self, conn_id: str | None = DIRECT, *, job_id: str | None = None, **settings: Any) -> None:
        self.conn_id = conn_id or DIRECT
        super().__init__(method="GET", http_conn_id=self.conn_id)
        self.job_id = job_id
        self.settings = settings

    def fetch(
        self,
        url: str,
        *,
        method: str | None = None,
        params: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
        json: Any = None,
        form: Mapping[str, Any] | None = None,
        body: str | bytes | None = None,
        fresh: bool = False,
        **settings: Any,
    ) -> Envelope:
        """Return the page, or raise PageFailed. A POST is retried as a GET is, so send only what reads.

        :param method: Default: POST with a body, else GET.
        :param params: Added to the URL's query.
        :param headers: Laid over `fetch.headers`. They follow no redirect to another host.
        :param json: A value to send as JSON.
        :param form: Fields to send as a form.
        :param body: The body as it is to be sent.
        :param fresh: Pay for a new answer, even if this task has made the request before.
        :param settings: Laid over the hook's own, key by key.
        """
        request = Request.of(
            url, method=method, params=params, headers=headers, json=json, form=form, body=body
        )
        return self.fetch_many([request], fresh=fresh, return_failures=False, **settings)[0]

    @overload
    def fetch_many(
        self,
        urls: Iterable[str | Request],
        *,
        fresh: bool = ...,
        return_failures: Literal[False] = ...,
        **settings: Any,
    ) -> list[Envelope]: ...

    @overload
    def fetch_many(
        self,
        urls: Iterable[str | Request],
        *,
        fresh: bool = ...,
        return_failures: Literal[True],
        **settings: Any,
    ) -> list[Envelope | PageFailed]: ...

    def fetch_many(
        self,
        urls: Iterable[str | Request],
        *,
        fresh: bool = False,
        return_failures: bool = False,
        **settings: Any,
    ) -> list[Any]:
        """Fetch the URLs or requests concurrently, and return their pages in order, all in memory.

        :param return_failures: Put a PageFailed in a page's place, instead of raising the first.
        """
        urls = [urls] if isinstance(urls, str | Request) else urls
        wanted = [url if isinstance(url, Request) else Request.of(url) for url in urls]
        if not wanted:
            return []
        results = list(map(_result, wanted, self._settle(wanted, _merged(self.settings, settings), fresh)))
        for result in results:
            if isinstance(result, PageFailed) and not return_failures:
                raise result
        return results

    def _settle(self, wanted: list[Request], settings: Mapping[str, Any], fresh: bool) -> list[FetchResult]:
        from metered_fetch.actions.fetch_urls import fetch_urls
        from metered_fetch.traffic.runner import Runner

        context = _task_context()
        job_id = self.job_id or (identity.task_job_id(context) if context else "hook")
        run = self._deployment.run(
            job_for_urls(job_id, self.conn_id, [wanted[0].url], settings),
            identity.logical_date(context) if context else datetime.now(timezone.utc),
        )
        runner = Runner(task=identity.task_name(context) if context else "hook")
        key_seed = f"{runner.task} {run.stamp}" if context and not fresh else None
        # What was down at the last call may be up now.
        self._robots.unreachable.clear()
        return fetch_urls(
            run, self._deployment, runner, wanted, purpose="hook", key_seed=key_seed, robots=self._robots
        )

    def test_connection(self) -> tuple[bool, str]:
        """Check the connection's settings and, where the vendor has a free call for it, its key."""
        from metered_fetch.vendors.account_calls import ask

        try:
            vendor = self._vendor()
            if (call := vendor.test_call()) is None:
                untried = f" {vendor.name} has no free call, so the key was not tried."
                return True, "The settings are valid." + untried * (vendor.name != DIRECT) + _as_read(
                    vendor.account
                )
            ask(vendor, call)
        except MeteredFetchError as error:
            return False, str(error)
        return True, f"{vendor.name} accepts the key.{_as_read(vendor.account)}"

    def vendor_usage(self) -> str | None:
        """Return the vendor's own count of the account's spend, if it offers one."""
        from metered_fetch.vendors.account_calls import ask

        vendor = self._vendor()
        if (call := vendor.usage_call()) is None:
            return None
        response = ask(vendor, call)
        try:
            return vendor.redact(vendor.read_usage(jsonlib.loads(response.body)))
        except (ValueError, LookupError, TypeError, AttributeError):
            raise SetupError(
                f"{vendor.name} answered with no usage in it. Check the base URL of {self.conn_id!r}."
            ) from None

    def get_conn(
        self, headers: dict[Any, Any] | None = None, extra_options: dict[str, Any] | None = None
    ) -> requests.Session:
        """Return a session for calls about the account. HttpHook's own would send the extras as headers."""
        self.base_url, self._base_url_initialized = self._vendor().account.base_url or "", True
        session = requests.Session()
        session.headers.update({"User-Agent": self._deployment.user_agent, **(headers or {})})
        return session

    def _vendor(self) -> Vendor:
        return self._deployment.vendor(self._deployment.account(self.conn_id))

    @cached_property
    def _deployment(self) -> Deployment:
        from metered_fetch.airflow.deployment import current_deployment

        return current_deployment()

    @cached_property
    def _robots(self) -> RobotsCache:
        from metered_fetch.traffic.robots_cache import RobotsCache

        return RobotsCache(self._deployment.user_agent)

    @classmethod
    def get_connection_form_widgets(cls) -> dict[str, Any]:
        from metered_fetch.airflow.connection_form import form_widgets

        return form_widgets()

    @classmethod
    def get_ui_field_behaviour(cls) -> dict[str, Any]:
        return {
            "hidden_fields": provider_info.HIDDEN_FIELDS,
            "relabeling": provider_info.RELABELING,
            "placeholders": provider_info.PLACEHOLDERS,
        }


def _as_read(account: Account) -> str:
    """Say how the values that may be spelled in several ways were taken."""
    rate = f" The rate is {format_rate(account.rate)}." if account.rate != UNLIMITED else ""
    return rate + (
        f" One unit costs {account.price:f} {account.currency}." if account.price is not None else ""
    )


def _task_context() -> Any:
    with suppress(RuntimeError, AirflowException):
        return get_current_context()
    return None


def _merged(base: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    both = [name for name in own if isinstance(own[name], Mapping) and isinstance(base.get(name), Mapping)]
    return {**base, **own, **{name: _merged(base[name], own[name]) for name in both}}


def _result(request: Request, settled: FetchResult) -> Envelope | PageFailed:
    if settled.envelope and settled.queued.request:
        settled.envelope.url = settled.queued.request.address
    if settled.miss is None and settled.envelope is not None:
        return settled.envelope
    check, expected, actual = settled.miss or (Check.STATUS, "a page", settled.why)
    return PageFailed(request.url, check, expected, actual, settled.envelope)
