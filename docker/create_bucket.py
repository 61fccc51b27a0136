"""Creates the bucket that the output is in, once the object store has started."""

import os
import time
from urllib.parse import urlsplit

import boto3
from botocore.exceptions import BotoCoreError, ClientError


def create_bucket(name: str, *, seconds: float = 120) -> None:
    client, deadline = boto3.client("s3"), time.monotonic() + seconds
    while True:
        try:
            if name not in [bucket["Name"] for bucket in client.list_buckets().get("Buckets", [])]:
                client.create_bucket(Bucket=name)
            return
        except (BotoCoreError, ClientError):
            if time.monotonic() > deadline:
                raise
            time.sleep(1)


if __name__ == "__main__":
    create_bucket(urlsplit(os.environ["AIRFLOW__METERED_FETCH__OUTPUT"]).netloc)
