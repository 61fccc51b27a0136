"""`python -m metered_fetch` is the `metered-fetch` command."""

import sys

from metered_fetch.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
