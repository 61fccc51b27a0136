"""What Airflow reads to register the provider."""

from typing import Any

from metered_fetch import __version__


def get_provider_info() -> dict[str, Any]:
    return {
        "package-name": "airflow-provider-metered-fetch",
        "name": "Metered Fetch",
        "description": "Scheduled web collection, directly or through a metered fetch API.",
        "versions": [__version__],
    }
