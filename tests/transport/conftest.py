"""The transport is driven as its callers drive it: through a vendor."""

from tests.vendors.conftest import (  # noqa: F401
    box,
    connect,
    dead_url,
    example_installed,
    example_wheel,
    loop,
    raw_server,
    site_tls,
)
