"""A `metered_fetch` connection, validated and free of Airflow."""

from __future__ import annotations

from decimal import Decimal
from typing import Annotated

from pydantic import Field, PositiveInt, SecretStr

from metered_fetch.job.money import Price, cost_of, price_of
from metered_fetch.job.sections import DIRECT, Budget
from metered_fetch.job.values import UNLIMITED, OneOrMany, Rate, Section


class Account(Section):
    """Who fetches, and the limits that hold over everything fetched that way."""

    conn_id: str = DIRECT
    base_url: str | None = None
    key: SecretStr = SecretStr("")
    vendor: str = DIRECT
    """`roamingproxy`, `zyte`, `scrapingbee`, `scraperapi`, `scrapfly`, `zenrows`, `direct`, or a plugged-in vendor."""
    account: str | None = None
    """Connections with the same value share one rate, concurrency and budget. Default: the connection id."""
    rate: Rate = UNLIMITED
    """The most requests over all jobs."""
    concurrency: PositiveInt | None = None
    """The most requests in flight over all jobs."""
    price: Annotated[Decimal, Field(ge=0)] | None = None
    """The money that one billed unit costs."""
    currency: str = "USD"
    """Printed beside amounts."""
    budget: Budget = Budget()
    """Caps over the whole account."""
    proxies: OneOrMany[SecretStr] = []
    """Proxy URLs that direct fetching rotates over."""
    premium: bool = False
    """Use the vendor's residential proxies, at their higher price."""
    max_cost: PositiveInt | None = None
    """The most units that one request may cost, where prices vary by site. Default: the list price."""

    @property
    def name(self) -> str:
        """What pace and spend are filed under."""
        return self.account or self.conn_id

    @property
    def unit_price(self) -> Price:
        return price_of(self.price, self.currency)

    def money(self, units: float) -> str | None:
        """Spell what these units would cost now, if the connection has a price."""
        return cost_of({self.unit_price: round(units)})
