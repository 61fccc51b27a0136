"""Everything about the sandbox that can be switched while it runs."""

from __future__ import annotations

from typing import Annotated, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
)


def netloc(host: str) -> str:
    return host.rpartition("://")[2].rpartition("@")[2].partition("/")[0]


Host = Annotated[str, AfterValidator(netloc)]
Share = Annotated[float, Field(ge=0, le=1)]


class Settings(BaseModel):
    """Times are in seconds, and a host is `address:port` or a URL. See docs/reference/sandbox.md."""

    model_config = ConfigDict(extra="forbid", validate_assignment=True)

    seed: int = 0
    keep_log: bool = True

    # What the shop holds
    pages: Annotated[int, Field(ge=0, le=1_000_000)] = 300
    page_bytes: Annotated[int, Field(ge=0, le=1_000_000)] = 3000
    news: NonNegativeInt = 20
    lastmod: str | None = "2026-01-01T00:00:00Z"
    crawl_delay: NonNegativeFloat | None = None
    sitemap_size: PositiveInt = 50_000
    sitemap_index: bool = False
    sitemap_gzip: bool = False
    listing_size: PositiveInt = 20
    categories: PositiveInt = 4
    needs_login: bool = False
    password: str = "sandbox-password"
    aliases: list[Host] = []

    # How the shop misbehaves
    failure_share: Share = 0
    failure_status: int = 503
    outage: Literal["503", "drop"] | None = None
    outage_hosts: list[Host] = []
    outage_spares_robots: bool = False
    latency: NonNegativeFloat = 0
    latency_per_request: NonNegativeFloat = 0
    host_latency: dict[Host, NonNegativeFloat] = {}
    rate_limit: PositiveFloat | None = None
    retry_after: str | int | None = None
    consent_wall: bool = False
    challenge: bool = False
    halved: bool = False
    price_moved: bool = False
    ignore_date: bool = False
    token_uses: PositiveInt | None = None
    list_fault: Literal["challenge", "login", "error", "loop", "short"] | None = None
    list_fault_page: PositiveInt = 3

    # How the API behaves
    key: str = "sandbox-key"
    suspended: bool = False
    outer_status: bool = False
    failover_region: str | None = None
    api_latency: NonNegativeFloat = 0
    api_concurrency: PositiveInt | None = None
    api_busy_hosts: list[Host] = []
    api_site_fee: NonNegativeInt = 0
    api_error_share: Share = 0
    api_error_status: int = 503
    dead_site_status: int = 502
    api_drop_share: Share = 0
    store_api_errors: bool = False
