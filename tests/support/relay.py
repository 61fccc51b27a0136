"""A TCP relay on loopback, to put an outage in front of a server that keeps its data."""

import re
import select
import socket
import threading
from contextlib import suppress

_REQUEST_LINE = re.compile(rb"(GET|HEAD|PUT|POST|DELETE) (/\S*) HTTP/1\.1\r\n")


class Relay:
    def __init__(self, target_port):
        self.requests = []
        """The method and path of each HTTP request that came."""
        self._target = ("127.0.0.1", target_port)
        self._answer = None
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self, answer=b""):
        """Pass nothing on: meet whatever comes with these bytes, and hang up."""
        self._answer = answer

    def mend(self):
        self._answer = None

    def close(self):
        self.cut()
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._carry, args=self._listener.accept()[:1], daemon=True).start()

    def _carry(self, client):
        with suppress(OSError), client, socket.create_connection(self._target) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := (source := select.select([client, server], [], [])[0][0]).recv(2**16):
                if source is client and (line := _REQUEST_LINE.match(data)):
                    self.requests.append((line[1].decode(), line[2].decode()))
                if (answer := self._answer) is not None:
                    client.sendall(answer)
                    return
                (server if source is client else client).sendall(data)
