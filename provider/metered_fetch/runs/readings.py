"""Digests of what a page was asked for with, and read with. Its records are out of date when either differs."""

from __future__ import annotations

import json
from collections.abc import Mapping

import pyarrow as pa

from metered_fetch.job.model import Job
from metered_fetch.job.step_checks import kept_columns
from metered_fetch.job.templates import is_template
from metered_fetch.policy.keys import fingerprint
from metered_fetch.policy.secrets import is_secret_name
from metered_fetch.policy.urls import host_of
from metered_fetch.sources.url_columns import by_origin, origins_of
from metered_fetch.store.files.documents import RequestOptions

_READING = {"fields", "items", "parser", "auto"}


def read_with(job: Job) -> int:
    # Without defaults, so that a release with a new setting reads nothing again.
    stated = job.model_dump(mode="json", include=_READING, exclude_defaults=True)
    hosts = {
        host: own.model_dump(mode="json", include=_READING, exclude_defaults=True)
        for host, own in job.hosts.items()
    }
    stated |= {
        f"row.{name}": spec.model_dump(mode="json", exclude_defaults=True)
        for _, name, spec in kept_columns(job, {})
    }
    return _digest([stated, {host: own for host, own in hosts.items() if own}])


def asked_with(job: Job, options: Mapping[str, RequestOptions], urls: pa.ChunkedArray) -> pa.Array:
    """Return the digest of each URL's request options."""

    def at(origin: str) -> int:
        key = job.host_key(host_of(origin)) if origin else None
        own, stated = options.get(key or "", options[""]), job.rules(key).fetch.params
        # A date, or a key that has been renewed, does not make it another page.
        params = {
            name: None if is_secret_name(name) or is_template(stated.get(name, "")) else value
            for name, value in own.params.items()
        }
        # The same page is wanted whatever the collector calls itself.
        headers = {
            name.lower(): value
            for name, value in own.headers.items()
            if name.lower() not in ("user-agent", "from")
        }
        return _digest([own.region, own.render, params, headers])

    if not job.hosts:
        return pa.repeat(pa.scalar(at(""), pa.int64()), len(urls))
    return by_origin(origins_of(urls.combine_chunks()), at, pa.int64())


def _digest(settings: object) -> int:
    return fingerprint(json.dumps(settings, sort_keys=True).encode())
