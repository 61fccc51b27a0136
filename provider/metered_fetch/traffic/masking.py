"""Takes the secrets out of a reply before it is judged or stored, so that it reads the same when read back."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from urllib.parse import parse_qsl, quote, unquote

from metered_fetch.policy.envelope import Envelope
from metered_fetch.policy.headers import Headers
from metered_fetch.policy.job_secrets import Echoes, is_credential
from metered_fetch.policy.secrets import MASK, SHORTEST_UNMISTAKABLE, is_secret_name, mask
from metered_fetch.traffic.config import SessionConfig
from metered_fetch.traffic.outgoing import SITEMAP_BYTES
from metered_fetch.traffic.queued_request import SITEMAP, QueuedRequest
from metered_fetch.transport.body import GZIP_MAGIC, Body, Corrupt, TooLarge


class Masking:
    def __init__(self, config: SessionConfig) -> None:
        self._urls = config.url_secrets
        stated = [pair for profile in config.profiles.values() for pair in profile.named_secrets]
        known = [*self._urls.named(), *((name, value, MASK) for name, value in stated)]
        echoes = [(value, masked, is_credential(name, value)) for name, value, masked in known]
        self._echoes = Echoes([*echoes, *((value, *how) for value, how in self._urls.echoes.items())])
        self._short = [
            (f"{quote(name, safe='')}={quote(value, safe='')}", f"{quote(name, safe='')}={MASK}")
            for name, value in stated
            if len(value) < SHORTEST_UNMISTAKABLE
        ]

    def text(self, text: str | None, queued: QueuedRequest) -> str | None:
        """Mask a URL or a message. The parameters of the request's own URL are known not to be secret."""
        if text is None or text == queued.url:
            return text
        text = self._echoes.mask_text(self._urls.conceal(text) if text.startswith("http") else text)
        for pair, masked in self._short:
            text = text.replace(pair, masked)
        return mask(text, queued.request.secrets if queued.request else (), public=queued.url)

    def page(self, page: Envelope, queued: QueuedRequest) -> Envelope:
        if page.final_url != queued.url:
            page = replace(page, final_url=self.text(page.final_url, queued))
        for echoes in (self._echoes, _own_echoes(queued)):
            if echoes:
                body = _without_echoes(page.body, echoes, may_be_packed=queued.purpose == SITEMAP)
                headers = Headers([(name, echoes.mask_text(value)) for name, value in page.headers.items()])
                page = replace(page, body=body, headers=headers)
        return page


def _own_echoes(queued: QueuedRequest) -> Echoes | None:
    """Of a request's own secrets, one under no secret's name may be an id that the data holds too."""
    if not ((request := queued.request) and request.secrets):
        return None
    address = unquote(request.address)
    named = [*parse_qsl(request.address.partition("?")[2]), *request.headers.items()]
    credentials = " ".join(value for name, value in named if is_secret_name(name))
    sent = (each for each in request.secrets if each in credentials or each in address)
    return _echoes_of(frozenset((each, MASK, each in credentials) for each in sent))


_echoes_of = lru_cache(maxsize=64)(Echoes)


def _without_echoes(body: bytes, echoes: Echoes, *, may_be_packed: bool) -> bytes:
    if may_be_packed and body.startswith(GZIP_MAGIC):
        with suppress(Corrupt, TooLarge):
            unpacker = Body("gzip", SITEMAP_BYTES)
            unpacker.add(body)
            text = unpacker.whole()
            return body if (masked := echoes.mask(text)) == text else masked
    return echoes.mask(body)
