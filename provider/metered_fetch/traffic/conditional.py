"""Makes a whole answer of a 304 and the stored page that it confirms."""

from __future__ import annotations

import asyncio
import logging
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from metered_fetch.errors import SetupError
from metered_fetch.policy.envelope import Envelope
from metered_fetch.policy.headers import Headers, StoredHeaders
from metered_fetch.store.files.pages import PageFiles, PageReader

log = logging.getLogger(__name__)


class StoredVersions:
    def __init__(self, files: PageFiles) -> None:
        self._reader = PageReader(files)
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="metered-fetch-stored")

    async def confirmed_by(self, answer: Envelope, address: str) -> Envelope | None:
        """Return None if the stored page cannot be read, or the 304 came from another URL than it did."""
        try:
            stored = await asyncio.wrap_future(self._thread.submit(self._reader.page, address))
        except (FileNotFoundError, SetupError) as error:
            log.debug("The stored version of %s is of no use: %s", answer.url, error)
            return None
        if stored.headers is None or (stored.final_url or answer.url) != (answer.final_url or answer.url):
            return None
        # RFC 9111, section 3.2: the 304's headers are the newer ones, except where they describe its empty body.
        newer = {name: value for name, value in answer.headers.items() if not name.startswith("content-")}
        return replace(
            answer,
            status=200,
            body=stored.body or b"",
            content_type=stored.content_type,
            encoding=stored.encoding,
            headers=Headers((dict(StoredHeaders(stored.headers).items()) | newer).items()),
        )

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)
