"""A local shop and fetch API with faults and a bill."""

from metered_fetch.sandbox.accounting import Bill, Visit
from metered_fetch.sandbox.messages import Hit, Page
from metered_fetch.sandbox.server import Sandbox

__all__ = ["Bill", "Hit", "Page", "Sandbox", "Visit"]
