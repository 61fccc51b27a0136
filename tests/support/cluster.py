"""The servers of docker/compose.yaml as processes on loopback, with the settings that it uses."""

import os
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress

import yaml

from tests.support.airflow import free_port
from tests.support.project import ROOT, wait_for
from tests.support.relay import Relay

DOCKER = ROOT / "docker"


def program(name):
    found = shutil.which(name)
    assert found, f"{name} is not on PATH; see docs/recipes/deployment.md."
    return found


def cluster_settings(ports=None):
    """Return cluster.env, with each `host:port` in `ports` moved to that port on loopback."""
    text = (DOCKER / "cluster.env").read_text()
    for address, port in (ports or {}).items():
        assert address in text
        text = text.replace(address, f"127.0.0.1:{port}")
    lines = (line.partition("=") for line in text.splitlines() if line and not line.startswith("#"))
    return {name: value.strip("'") for name, _, value in lines}


def compose_command(service):
    return yaml.safe_load((DOCKER / "compose.yaml").read_text())["services"][service]["command"]


@contextmanager
def serving(command, folder, port, env=None):
    """Run a server in `folder`, from when it listens on `port` to the end of the block."""

    def listens():
        assert process.poll() is None, (folder / "server.out").read_text()[-4000:]
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    with (folder / "server.out").open("wb") as log:
        process = subprocess.Popen(command, cwd=folder, env=os.environ | (env or {}), stdout=log, stderr=log)
    try:
        wait_for(listens, 120)
        yield
    finally:
        process.kill()
        process.wait()


@contextmanager
def redis(folder):
    port = free_port()
    with serving([program("redis-server"), "--bind", "127.0.0.1", "--port", str(port)], folder, port):
        yield port


class ObjectStore:
    """SeaweedFS behind a relay. `env` leads an AWS client there, and nowhere else."""

    def __init__(self, port):
        self.relay = Relay(port)
        settings = cluster_settings({"s3:8333": self.relay.port})
        self.output = settings["AIRFLOW__METERED_FETCH__OUTPUT"]
        self.bucket = self.output.split("/")[2]
        self.env = {name: value for name, value in settings.items() if name.startswith("AWS_")}
        self.env |= {"AWS_CONFIG_FILE": os.devnull, "AWS_SHARED_CREDENTIALS_FILE": os.devnull}
        self._port = port

    def client(self):
        """Return a client of the test's own, which goes round the relay."""
        import boto3

        return boto3.client(
            "s3",
            endpoint_url=f"http://127.0.0.1:{self._port}",
            region_name=self.env["AWS_DEFAULT_REGION"],
            aws_access_key_id=self.env["AWS_ACCESS_KEY_ID"],
            aws_secret_access_key=self.env["AWS_SECRET_ACCESS_KEY"],
        )

    def read(self, key):
        return self.client().get_object(Bucket=self.bucket, Key=key)["Body"].read()

    def keys(self, prefix):
        pages = self.client().get_paginator("list_objects_v2").paginate(Bucket=self.bucket, Prefix=prefix)
        return [entry["Key"] for page in pages for entry in page.get("Contents", [])]


@contextmanager
def object_store(folder):
    parts = ("s3", "master", "volume", "filer")
    ports = {f"{part}.port{kind}": free_port() for part in parts for kind in ("", ".grpc")}
    store = ObjectStore(ports["s3.port"])
    command = [
        program("weed"),
        *(word.replace("0.0.0.0", "127.0.0.1") for word in compose_command("s3")),
        *(f"-{name}={port}" for name, port in ports.items()),
        *(f"-{part}.localSocket={part}.sock" for part in ("s3", "filer")),
        f"-dir={folder}",
    ]
    try:
        with serving(command, folder, ports["s3.port"], store.env):
            env = os.environ | store.env | {"AIRFLOW__METERED_FETCH__OUTPUT": store.output}
            subprocess.run([sys.executable, DOCKER / "create_bucket.py"], env=env, check=True)
            yield store
    finally:
        store.relay.close()
