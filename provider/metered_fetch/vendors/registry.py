"""Finds the adapter that a connection names."""

from __future__ import annotations

from collections.abc import Callable
from importlib.metadata import EntryPoint, entry_points

from metered_fetch.errors import SetupError
from metered_fetch.job.account import Account
from metered_fetch.vendors.base import Vendor, near_miss

GROUP = "metered_fetch.vendors"

_BUILT_IN = {
    name.lower(): EntryPoint(name.lower(), f"{GROUP}.{name.lower()}:{name}", GROUP)
    for name in ("Direct", "RoamingProxy", "ScraperApi", "Scrapfly", "ScrapingBee", "ZenRows", "Zyte")
}


def make_vendor(account: Account, *, user_agent: str, trusts: Callable[[str], bool]) -> Vendor:
    """Raises SetupError if the vendor is unknown or the connection does not suit it."""
    return _adapter(account)(account, user_agent=user_agent, trusts=trusts)


def vendor_names() -> list[str]:
    return sorted({*_BUILT_IN, *entry_points(group=GROUP).names})


def _adapter(account: Account) -> type[Vendor]:
    name = account.vendor
    # Built-ins first: an installed package cannot take over their names, and with them their keys.
    entry = _BUILT_IN.get(name) or next(iter(entry_points(group=GROUP, name=name)), None)
    if entry is None:
        known = vendor_names()
        raise SetupError(
            f"Connection {account.conn_id!r} names the unknown vendor {name!r}.{near_miss(name, known)} "
            f"Use one of {', '.join(known)}, or install the package that adds it."
        )
    try:
        adapter = entry.load()
    except Exception as error:
        raise SetupError(
            f"Vendor {name!r} could not be loaded from {entry.value}: {error!r}. Reinstall its package."
        ) from error
    if not (isinstance(adapter, type) and issubclass(adapter, Vendor)):
        raise SetupError(f"Vendor {name!r} points at {entry.value}, which must be a subclass of Vendor.")
    return adapter
