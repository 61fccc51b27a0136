"""Runs the sandbox as a process of its own, and prints where it listens as one line of JSON."""

from __future__ import annotations

import argparse
import json
import sys

from metered_fetch.errors import SetupError
from metered_fetch.sandbox import Sandbox


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m metered_fetch.sandbox", description=__doc__)
    parser.add_argument("--pages", type=int, default=300)
    parser.add_argument("--port", type=int, default=0, help="the shop's port; default: any free one")
    parser.add_argument("--api-port", type=int, default=0, help="the API's port; default: any free one")
    parser.add_argument("--settings", type=json.loads, default={}, help='JSON, such as {"latency": 0.1}')
    args = parser.parse_args()
    try:
        with Sandbox(port=args.port, api_port=args.api_port, **{"pages": args.pages, **args.settings}) as box:
            print(json.dumps({"site_url": box.site_url, "api_url": box.api_url, "key": box.key}), flush=True)
            box.serve_forever()
    except SetupError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
