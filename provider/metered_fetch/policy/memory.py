"""The allocator's part in the cost of a page."""

from functools import cache


@cache  # A child inherits the effect, and a second block would come from the heap and be cleared.
def reuse_freed_memory() -> None:
    """Once it has freed a block this large, glibc keeps a page's memory for the next one."""
    bytes(30 * 2**20)
