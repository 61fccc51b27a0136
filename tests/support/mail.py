"""A real SMTP server on loopback."""

import email
import email.policy
import json
from contextlib import contextmanager
from types import SimpleNamespace

from aiosmtpd.controller import Controller

from tests.support.airflow import free_port

SMTP = "airflow.providers.smtp.notifications.smtp.SmtpNotifier"
MAIL = {"notifier": SMTP, "args": {"to": "oncall@example.com"}}


@contextmanager
def mail_server():
    """Yield the list that the messages arrive in, and an Airflow connection to the server."""
    received = []

    async def keep(server, session, envelope):
        assert envelope.rcpt_tos == [MAIL["args"]["to"]]
        received.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"

    server = Controller(
        SimpleNamespace(handle_DATA=keep), hostname="127.0.0.1", port=free_port(), server_hostname="localhost"
    )
    extra = {"disable_tls": True, "disable_ssl": True, "from_email": "airflow@example.com"}
    server.start()
    try:
        yield (
            received,
            json.dumps({"conn_type": "smtp", "host": "127.0.0.1", "port": server.port, "extra": extra}),
        )
    finally:
        server.stop()
