"""The sandbox stands before each program, so its log is the server's, and its API bills for the real pages."""

import http.client
from collections import Counter

import pytest

from metered_fetch.sandbox.messages import Page
from tests.support.command import Command

_OF_ONE_HOP = {
    "connection",
    "content-length",
    "transfer-encoding",
    "accept-encoding",
    "host",
    "date",
    "server",
}


class Front:
    def __init__(self, box, port):
        self.url, self._box, self._port = box.site_url, box, port
        self.before = lambda hit: None
        """Hears each request first, and may answer it."""
        box.route("*", lambda hit: self.before(hit) or self._passed_on(hit))

    def asked(self):
        return Counter(
            f"{visit.path} {visit.body}".strip() for visit in self._box.log() if visit.path != "/robots.txt"
        )

    def on_request(self, number, action):
        """Call `action` once, at this request from now. It may return the answer."""
        count = iter(range(1, 10**6))
        self.before = lambda hit: action() if hit.path != "/robots.txt" and next(count) == number else None

    def _passed_on(self, hit):
        headers = {name: value for name, value in hit.headers.items() if name.lower() not in _OF_ONE_HOP}
        connection = http.client.HTTPConnection("127.0.0.1", self._port, timeout=60)
        try:
            connection.request(hit.method, hit.target, hit.body or None, headers | {"Host": hit.host})
            reply = connection.getresponse()
            names = {name.lower() for name in reply.headers} - _OF_ONE_HOP
            return Page(
                reply.read(), reply.status, {name: "\n".join(reply.headers.get_all(name)) for name in names}
            )
        finally:
            connection.close()


@pytest.fixture
def front(box):
    return lambda port: Front(box, port)


@pytest.fixture
def cli(project):
    return Command(project)


@pytest.fixture
def write(project, box):
    """Save a job as a user would type it, with SITE for the site's address."""

    def save(text, id="trial"):
        path = project.folder / "dags" / f"{id}.yaml"
        path.parent.mkdir(exist_ok=True)
        usual = "fetch: {rate: unlimited, slow_after: 1m}\nretry: {base_delay: 20ms}\n"
        path.write_text(f"id: {id}\n{usual}{text.replace('SITE', box.site_url)}", encoding="utf-8")
        return path

    return save
