"""gcsfs, against a server that answers as Google Cloud Storage does when it refuses or is down."""

import json
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from metered_fetch.errors import SetupError, StoreUnavailable
from metered_fetch.store.files.folder import Folder

pytestmark = pytest.mark.cluster


@pytest.mark.parametrize(
    ("status", "message", "error", "text"),
    [
        (
            400,
            "Bucket is a requester pays bucket but no user project provided.",
            SetupError,
            "cannot be used",
        ),
        (401, "Anonymous caller does not have storage.objects.get access.", SetupError, "denies access"),
        (403, "The caller does not have storage.objects.get access.", SetupError, "denies access"),
        (429, "The rate of change requests exceeds the limit.", StoreUnavailable, "does not answer"),
        (503, "Backend Error", StoreUnavailable, "does not answer"),
    ],
)
def test_a_refusal_is_reported_at_once_and_an_outage_waited_on(monkeypatch, status, message, error, text):
    import gcsfs  # Only the cluster's environment has it.

    monkeypatch.setattr(
        "gcsfs.retry.is_retriable", lambda error: False
    )  # Its own retries take half a minute.

    class Storage(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps({"error": {"code": status, "message": message}}).encode())

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Storage) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        endpoint = f"http://127.0.0.1:{server.server_port}"
        fs = gcsfs.core.GCSFileSystem(token="anon", project="tests", endpoint_url=endpoint)
        with pytest.raises(error, match=text):
            replace(Folder.remote(fs, "bucket/output"), outage_timeout=0).read_json("_state.json")
        server.shutdown()
