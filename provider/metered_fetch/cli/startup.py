"""Settings that suit a command's process, and that a library must leave to its caller."""

from __future__ import annotations

import gc
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from metered_fetch.actions.collector import THRESHOLDS

# Each library reads its own as it is imported.
_ENVIRONMENT = {
    # Arrow's own allocator clears huge pages that are then hardly used.
    "ARROW_DEFAULT_MEMORY_POOL": "system",
    # Arrow imports NumPy, which would start a spinning thread for each core.
    "OPENBLAS_NUM_THREADS": "1",
    # To find its plugins, pydantic reads the metadata of every installed package.
    "PYDANTIC_DISABLE_PLUGINS": "1",
}


def tune_process() -> None:
    gc.set_threshold(*THRESHOLDS)
    for name, value in _ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    # httpx imports rich, click and Pygments, if it can, only for its own command.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]


def with_stack_room(action: Callable[[], int]) -> int:
    """CPython maps 16 KB of stack whenever a call passes the end of the last, and unmaps it on return.

    Nested imports do that thousands of times. One large frame makes it map a block with room for them all.
    """

    def call() -> int:
        return action()

    call.__code__ = call.__code__.replace(co_stacksize=2**15)
    return call()


@contextmanager
def importing() -> Iterator[None]:
    """What imports make lasts as long as the process, so the collector need not look at it, now or later."""
    modules = len(sys.modules)
    gc.disable()
    try:
        yield
    finally:
        if len(sys.modules) > modules:
            gc.freeze()
        gc.enable()


def import_arrow() -> None:
    """Arrow imports pandas, if it can, only to know its types. It tries again at a call such as `to_pandas`."""
    with importing(), _without("pandas"):
        import pyarrow as pa

        pa.array([0])


def import_http_client() -> None:
    """aiohttp imports aiodns, if it can, and does as well with the system's resolver."""
    with importing(), _without("aiodns"), _certificates_on_demand():
        import metered_fetch.transport.client  # noqa: F401


@contextmanager
def _without(module: str) -> Iterator[None]:
    class Finder:
        def find_spec(self, name: str, *_: object, **__: object) -> None:
            if name == module:
                raise ModuleNotFoundError(name=name)

    sys.meta_path.insert(0, finder := Finder())
    try:
        yield
    finally:
        sys.meta_path.remove(finder)


@contextmanager
def _certificates_on_demand() -> Iterator[None]:
    """Importing aiohttp loads the system's certificates twice, into contexts that only an object store may use."""
    from ssl import SSLContext

    load = SSLContext.set_default_verify_paths

    def load_later(context: Any) -> None:
        def wrap_bio(*arguments: Any, **options: Any) -> Any:
            load(context)
            vars(context).pop("wrap_bio", None)
            return context.wrap_bio(*arguments, **options)

        context.wrap_bio = wrap_bio  # Every connection of an event loop begins with it.

    SSLContext.set_default_verify_paths = load_later  # type: ignore[method-assign, assignment]
    try:
        yield
    finally:
        SSLContext.set_default_verify_paths = load  # type: ignore[method-assign]
