"""A real PostgreSQL server of our own, on loopback."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.airflow import free_port


def _programs():
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    found = debian[-1] if debian else shutil.which("initdb")
    assert found, "PostgreSQL's initdb is not installed; see CONTRIBUTING.md."
    return Path(found).parent


class Postgres:
    def __init__(self):
        self.port = free_port()
        self._folder = Path(tempfile.mkdtemp(prefix="postgres-"))
        # PostgreSQL refuses to run as root.
        self._user = "nobody" if os.geteuid() == 0 else None
        if self._user:
            shutil.chown(self._folder, self._user)

    def __enter__(self):
        self._run("initdb", "--no-sync", "--auth=trust", "--username=postgres", "--encoding=UTF8", "data")
        self.start()
        return self

    def __exit__(self, *exc_info):
        self.stop(check=False)
        shutil.rmtree(self._folder)

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k {self._folder}"
        self._run("pg_ctl", "start", "--wait", "-D", "data", "-l", "server.log", "-o", options)

    def stop(self, check=True):
        """Stop as a crash would, without a word to the clients."""
        self._run("pg_ctl", "stop", "--wait", "-D", "data", "-m", "immediate", check=check)

    def database(self, name):
        """Create a database, and return its URL."""
        self._run("createdb", "-h", "127.0.0.1", "-p", str(self.port), "-U", "postgres", name)
        return f"postgresql+psycopg2://postgres@127.0.0.1:{self.port}/{name}"

    @contextmanager
    def pooled(self, name, *, connections):
        """Put PgBouncer, in transaction mode, before a database, and yield its URL."""
        port, config = free_port(), self._folder / "pgbouncer.ini"
        config.write_text(
            f"[databases]\n{name} = host=127.0.0.1 port={self.port} user=postgres\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n"
            f"pool_mode = transaction\ndefault_pool_size = {connections}\n"
        )
        program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
        assert program, "PgBouncer is not installed; see CONTRIBUTING.md."
        with subprocess.Popen(
            [program, config], user=self._user, stderr=subprocess.PIPE, text=True
        ) as pooler:
            try:
                assert any("process up" in line for line in pooler.stderr)
                yield f"postgresql+psycopg2://postgres@127.0.0.1:{port}/{name}"
            finally:
                pooler.kill()

    def _run(self, program, *arguments, check=True):
        done = subprocess.run(
            [_programs() / program, *arguments],
            cwd=self._folder,
            user=self._user,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0 or not check, done.stdout + done.stderr
