"""Settings that suit a command's process, and that a library must leave to its caller."""

from __future__ import annotations

import sys


def import_arrow_without_pandas() -> None:
    """Arrow imports pandas, if it can, only to know its types. That is a tenth of the time to start.

    It tries again at a call such as `to_pandas`.
    """
    sys.meta_path.insert(0, finder := _NoPandas())
    try:
        import pyarrow as pa

        pa.array([0])
    finally:
        sys.meta_path.remove(finder)


class _NoPandas:
    def find_spec(self, name: str, *_: object, **__: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name=name)
