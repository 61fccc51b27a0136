"""What each release stored: an output, its jobs, its shared state, and what the release read from them."""

import json
import tarfile
from pathlib import Path

import sqlalchemy as sa

RELEASES = ["0.1.0"]


def unpack(release, folder, postgres_url=None):
    """Unpack a release's files, with its state in `state.db` or in an empty database. Return what it read."""
    name = f"{release}-{'postgresql' if postgres_url else 'sqlite'}.tar.xz"
    with tarfile.open(Path(__file__).with_name(name)) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(folder)
    if postgres_url:
        # The lines that start with a backslash are for psql.
        dump = "".join(
            line for line in (folder / "state.sql").read_text().splitlines(True) if line[0] != "\\"
        )
        with sa.create_engine(postgres_url, poolclass=sa.pool.NullPool).begin() as connection:
            connection.connection.cursor().execute(dump)
    return json.loads((folder / "seen.json").read_text())
