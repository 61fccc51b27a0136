"""The allocator's part in the cost of a page."""


def reuse_freed_memory() -> None:
    """Once it has freed a block this large, glibc keeps a page's memory for the next one, which is then not cleared anew."""
    bytes(30 * 2**20)
