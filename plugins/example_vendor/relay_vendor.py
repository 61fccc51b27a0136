"""An adapter for Relay, a made-up fetch API that the sandbox speaks. Copy it to add a real one."""

from __future__ import annotations

from urllib.parse import urlencode

from metered_fetch.policy.envelope import Envelope, Outcome, PageRequest, Reply
from metered_fetch.vendors.api import ApiVendor, http_status
from metered_fetch.vendors.base import AccountCall, Call
from metered_fetch.vendors.http import Response


class Relay(ApiVendor):
    name = "relay"
    default_base_url = "https://api.relay.example"
    path = "/relay/page"

    def max_units(self, *, region: str | None, render: bool) -> int:
        return 2

    def build(self, request: PageRequest) -> Call:
        return Call("GET", f"{self.endpoint}?{urlencode({'token': self.key, 'url': request.url})}")

    def read(self, request: PageRequest, response: Response) -> Reply | None:
        headers = response.headers
        if "relay-status" not in headers:
            return None  # Relay's own error, which the base class judges by its status.
        envelope = Envelope(
            url=request.url,
            status=http_status(headers["relay-status"]),
            final_url=headers["relay-url"],
            content_type=headers.get("content-type"),
            body=response.body,
        )
        units = int(headers["relay-cost"])
        return Reply(Outcome.ANSWERED, envelope, units=units, retry_after=headers.get("retry-after"))

    def test_call(self) -> AccountCall:
        return AccountCall("GET", f"{self.base_url}/relay/account?{urlencode({'token': self.key})}")
