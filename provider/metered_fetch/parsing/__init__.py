"""Pages to typed values. Nothing here touches the network."""

from metered_fetch.parsing.check import check_selectors

__all__ = ["check_selectors"]
