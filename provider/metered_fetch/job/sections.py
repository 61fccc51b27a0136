"""The blocks of a job file, other than `fields`."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import Field, PositiveInt, model_validator

from metered_fetch.job.change_rules import ChangeRule
from metered_fetch.job.steps import Crawl, Step
from metered_fetch.job.values import DAY, HOUR, Duration, ImportPath, OneOrMany, Pattern, Rate, Section, Share
from metered_fetch.job.web import Headers, Host, ParamValue, SiteUrl, UrlTemplate

DEFAULT_POOL = "metered_fetch"
DIRECT = "direct"
DATED_GIVE_UP_AFTER = 7 * DAY


class UrlFile(Section):
    """A list of URLs kept as text, CSV, TSV, xlsx or Parquet."""

    path: str
    """Beside the job file, or an object-store path."""
    column: str | None = None
    """The header of the URL column. Default: the one column that holds URLs."""
    sheet: str | None = None
    """The sheet of a workbook. Default: the one sheet that holds URLs."""
    encoding: str | None = None
    """The text encoding, for a file that is not UTF-8 and has no byte order mark."""
    connection: str | None = None
    """The Airflow connection for an object-store path. Default: `output_connection`."""

    @model_validator(mode="before")
    @classmethod
    def _from_path(cls, value: object) -> object:
        return {"path": value} if isinstance(value, str) else value


class Listing(Section):
    """Pages of links joined by a "next" link, for a site with no sitemap."""

    url: UrlTemplate
    """The first page. May be a template."""
    links: str
    """Selects the links: CSS on an HTML page, JMESPath on a JSON reply."""
    next: str | None = None
    """Selects the next page, in the same way."""
    max_pages: PositiveInt = 100
    """Read at most this many pages. Reaching the default fails discovery; a limit that you set only adds a note."""


class Discover(Section):
    """Where the URLs come from. Give `steps`, `crawl`, or any of the other sources."""

    site: OneOrMany[SiteUrl] = []
    """Read the sitemaps that the site's robots.txt names, else /sitemap.xml."""
    sitemaps: OneOrMany[UrlTemplate] = []
    """Sitemaps, sitemap indexes, RSS or Atom feeds. May be templates."""
    urls: OneOrMany[UrlTemplate] = []
    """The pages themselves. May be templates."""
    file: UrlFile | None = None
    """A file of URLs: its path, or a block."""
    listing: OneOrMany[Listing] = []
    """Listing pages to follow."""
    steps: OneOrMany[Step] = []
    """Requests that depend on each other. The last step's responses are the pages."""
    crawl: Crawl | None = None
    """Links to follow. Every page that is reached is fetched and paid for."""
    connection: str | None = None
    """The connection for discovery; `direct` means no vendor. Default: the job's."""
    skip_failed: OneOrMany[Pattern] = []
    """Sitemaps matching these regular expressions may fail. They are then named in the summary."""
    max_urls: PositiveInt = 10_000_000
    """Discovery fails beyond this many entries."""

    @property
    def templates(self) -> list[str]:
        """The URLs that may be templates, other than those of steps."""
        start = self.crawl.start if self.crawl else ()
        return [*self.urls, *self.sitemaps, *(listing.url for listing in self.listing), *start]

    @property
    def follows_replies(self) -> bool:
        """The run's pages come by steps or a crawl."""
        return bool(self.steps or self.crawl)

    @property
    def dated_steps(self) -> list[int]:
        """The indexes of the steps that ask for the run's date. A login that is signed with the time does not."""
        last = len(self.steps) - 1
        return [
            at
            for at, step in enumerate(self.steps)
            if step.carries_date and (at == last or not step.opens_session)
        ]

    @model_validator(mode="after")
    def _has_a_source(self) -> Discover:
        lists = bool(self.site or self.sitemaps or self.urls or self.file or self.listing)
        if not (kinds := lists + bool(self.steps) + bool(self.crawl)):
            raise ValueError("give at least one of site, sitemaps, urls, file, listing, steps or crawl")
        if kinds > 1:
            raise ValueError(
                f"{'steps' if self.steps else 'crawl'} goes with no other source; a step can read sitemaps or a file"
            )
        return self


class Tier(Section):
    """How often a group of URLs is fetched."""

    match: Pattern | None = None
    """A regular expression. Default: every URL that no earlier tier took."""
    every: Annotated[Duration, Field(gt=0)]
    """The time between two fetches of one URL."""


class Extract(Section):
    """Which of the discovered URLs are fetched."""

    include: OneOrMany[Pattern] = []
    """Keep only URLs that match one of these regular expressions."""
    exclude: OneOrMany[Pattern] = []
    """Drop URLs that match one of these regular expressions."""
    allow_hosts: OneOrMany[Host] = []
    """Hosts beyond the job's own sites that a site may point to, with their subdomains."""
    drop_params: OneOrMany[str] = []
    """Query parameters to remove before URLs are merged, such as `utm_*`."""
    select: Literal["all", "changed", "adaptive"] = "all"
    """`changed` uses lastmod; `adaptive` learns how often each page changes, and needs `limit`."""
    max_age: Annotated[Duration, Field(gt=0)] | None = None
    """With `select: changed`, the longest that a page goes unfetched, whatever its lastmod says."""
    tiers: OneOrMany[Tier] = []
    """Fetch some URLs more often than others. The first matching tier applies."""
    limit: PositiveInt | None = None
    """Fetch at most this many pages a run."""

    @model_validator(mode="after")
    def _is_coherent(self) -> Extract:
        if self.select == "adaptive" and self.limit is None:
            raise ValueError("select: adaptive needs a limit, the number of pages to spend on each run")
        if self.max_age is not None and self.select != "changed":
            raise ValueError("max_age bounds how long lastmod is trusted, so it needs select: changed")
        if any(tier.match is None for tier in self.tiers[:-1]):
            raise ValueError("a tier without match takes every URL, so it must come last")
        return self

    @property
    def is_incremental(self) -> bool:
        """A run fetches only some pages, by what earlier runs have shown."""
        return self.select != "all" or bool(self.tiers)


class HostFetch(Section):
    """How requests to one host are made."""

    region: str | None = None
    """The vendor's region or country. When set, `region_used` is checked."""
    rate: Rate = 1.0
    """The maximum request rate to one host, over all workers. A slower Crawl-delay wins."""
    exits: PositiveInt = 1
    """How many exit addresses share the requests. Crawl-delay, and the default rate, then count per exit."""
    slow_after: Duration = 2.0
    """Slow down when the 95th percentile of latency passes this."""
    params: dict[str, ParamValue] = {}
    """Query parameters added to every page's URL. May be templates, which also see `conn`."""
    headers: Headers = {}
    """Request headers. Templates here also see `conn`, and are resolved at run time."""
    render: bool = False
    """Have the vendor run the page's JavaScript."""
    timeout: Annotated[Duration, Field(gt=0)] | None = None
    """The total time for one request. Default: 60s when direct, else the vendor's own limit."""
    max_bytes: PositiveInt = 20 * 2**20
    """Stop reading a page beyond this size, after decompression."""
    conditional: bool = True
    """Download a stored page only if it has changed, where the vendor supports that."""


class Fetch(HostFetch):
    """How requests are made."""

    pool: str = DEFAULT_POOL
    """The Airflow pool. A task takes one slot per request that it keeps in flight."""
    concurrency: Annotated[int, Field(ge=1, le=10_000)] = 8
    """Requests in flight for one run."""
    workers: Annotated[int, Field(ge=1, le=256)] = 1
    """Fetch tasks that share the run and its concurrency."""
    spread: Duration | None = None
    """Stretch the run evenly over this time."""
    jitter: Duration = 15.0
    """The longest random delay at the start. Unless you set it, only scheduled runs wait."""

    @model_validator(mode="after")
    def _lanes_have_slots(self) -> Fetch:
        if self.workers > self.concurrency:
            raise ValueError(
                f"{self.workers} workers cannot share a concurrency of {self.concurrency}; "
                "raise concurrency or lower workers"
            )
        return self

    @property
    def lane_concurrency(self) -> int:
        return self.concurrency // self.workers


class Retry(Section):
    """How failed requests are tried again."""

    attempts: PositiveInt = 4
    """Tries for one URL, the first included. Tries during an outage do not count."""
    base_delay: Duration = 1.0
    """The first backoff."""
    max_delay: Duration = 60.0
    """The longest backoff."""
    give_up_after: Duration = 6 * HOUR
    """The longest outage to wait for. If the requests contain the date, the default is 7d."""
    budget: Share = 0.1
    """Retries as a share of the planned requests."""
    min_budget: Annotated[int, Field(ge=0)] = 50
    """Retries that even a small run may make."""
    backoff: Literal["equal_jitter", "full_jitter", "constant"] | ImportPath = "equal_jitter"
    """The strategy, or the import path of a function `(retry_number, base, cap, draw) -> seconds`."""

    def longest_outage(self, *, dated: bool) -> float:
        is_stated = "give_up_after" in self.model_fields_set
        return DATED_GIVE_UP_AFTER if dated and not is_stated else self.give_up_after


class PageExpect(Section):
    """The checks on each page."""

    status: OneOrMany[Annotated[int, Field(ge=100, le=599)]] = []
    """The good statuses. Default: any 2xx."""
    content_type: OneOrMany[str] = []
    """The good media types, such as `text/html` or `image/*`."""
    final_url: Pattern | None = None
    """A regular expression for the URL after redirects. Default: anywhere on the job's sites."""
    region: OneOrMany[str] = []
    """The good values of `region_used`, or `any`. Default: the region asked for."""
    min_bytes: Annotated[int, Field(ge=0)] = 0
    """The smallest good body."""
    contains: OneOrMany[str] = []
    """Text that the body must contain."""
    not_contains: OneOrMany[str] = []
    """Text that the body must not contain."""
    allow: OneOrMany[
        Literal["gone", "empty_body", "meta_refresh", "challenge", "login_wall", "error_page"]
    ] = []
    """Kinds of block or error page to treat as good. To allow a 404 or 410, use `status`."""


class Expect(PageExpect):
    """The checks on each page, and on the run as a whole."""

    min_success: Share = 0.95
    """The minimum share of good pages, not counting gone ones. One failure is allowed if another page is good."""
    max_gone: Share = 0.2
    """The maximum share of pages answering 404 or 410. Two are allowed if another page is good."""
    max_drop: Share = 0.4
    """The largest allowed drop from the baseline in URLs, records, median size or a field's fill rate."""
    max_shift: dict[str, Share] = {}
    """For numeric fields, how far the median may move either way."""
    max_same: PositiveInt | None = None
    """How many URLs may lead to the same page or body. Default: 9, or 4 in a run under 40 URLs."""


class Budget(Section):
    """Hard caps, in billed units. Days and months are UTC."""

    per_run: Annotated[int, Field(ge=0)] | None = None
    """The most for one run, with its discovery, retries and replays."""
    per_day: Annotated[int, Field(ge=0)] | None = None
    """The most in a day."""
    per_month: Annotated[int, Field(ge=0)] | None = None
    """The most in a month."""


class Notifier(Section):
    """An Airflow notifier."""

    notifier: ImportPath
    """The class, such as `airflow.providers.smtp.notifications.smtp.SmtpNotifier`."""
    args: dict[str, Any] = {}
    """Its arguments. Templates see `alert`, with `subject`, `text`, `link`, `kind` and `job`."""


class Alerts(Section):
    """Who is alerted, and when."""

    notify: OneOrMany[Notifier] = []
    """Each gets one message per incident."""
    changes: OneOrMany[ChangeRule] = []
    """Alert, once a run, when records change in any of these ways."""
    budget_at: Share = 0.8
    """Alert when this much of a daily or monthly budget is spent."""
    outage_after: Duration = 900.0
    """Alert when a host or vendor has been down this long."""
    stale_after: Duration | None = None
    """Alert when nothing has been published for this long. Default: two scheduled runs in a row."""
