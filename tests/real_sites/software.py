"""Datasette, WordPress and MediaWiki on loopback, none of which may call out."""

import getpass
import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import pyarrow.parquet as pq

from tests.support.airflow import free_port
from tests.support.cluster import serving

HERE = Path(__file__).parent
MEDIAWIKI = Path("/usr/share/mediawiki")
PASSWORD = "a long & odd=password"
_PHP = ["-d", "allow_url_fopen=0", "-d", "disable_functions=curl_exec,curl_multi_exec,fsockopen,mail"]


def _program(name):
    found = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")
    assert found, f"{name} is not installed; see CONTRIBUTING.md."
    return found


def _run(*command, env=None):
    done = subprocess.run(command, env=os.environ | (env or {}), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@contextmanager
def _php_server(folder, env, *arguments):
    port = free_port()
    with serving([_program("php"), *_PHP, "-S", f"127.0.0.1:{port}", *arguments], folder, port, env):
        yield port


class Datasette:
    def __init__(self, folder):
        self._folder, self.port = folder, free_port()
        self.sql("create table shops (id integer primary key, name text, town text)")

    def sql(self, statement, rows=((),)):
        with closing(sqlite3.connect(self._folder / "data.db")) as database, database:
            database.executemany(statement, rows) if rows[0] else database.execute(statement)

    def serving(self):
        command = [sys.executable, "-m", "datasette", "data.db", "--port", str(self.port)]
        return serving([*command, "--setting", "sql_time_limit_ms", "60000"], self._folder, self.port)


@contextmanager
def wordpress(folder):
    """Yield its port and an application password of the user `editor`."""
    (data := folder / "database").mkdir()
    port = free_port()
    server = [
        _program("mariadbd"), "--no-defaults", f"--datadir={data}", f"--user={getpass.getuser()}",
        "--bind-address=127.0.0.1", f"--port={port}", "--socket=", "--skip-grant-tables",
        "--innodb-log-file-size=4M", "--innodb-flush-log-at-trx-commit=0",
    ]  # fmt: skip
    env, script = {"DATABASE_PORT": str(port)}, str(HERE / "wordpress.php")
    with serving(server, data, port):
        password = json.loads(_run(_program("php"), *_PHP, script, env=env).splitlines()[-1])
        with _php_server(folder, env, script) as web_port:
            yield web_port, password


@contextmanager
def mediawiki(folder, titles):
    """Yield the port of a wiki that only `Reader` may read."""
    env, php = {"MW_CONFIG_FILE": str(folder / "LocalSettings.php")}, [_program("php"), *_PHP]
    _run(
        *php, MEDIAWIKI / "maintenance/install.php", "--dbtype=sqlite", f"--dbpath={folder}", f"--confpath={folder}",
        "--server=http://127.0.0.1", "--scriptpath=", f"--pass={PASSWORD}", "Wiki", "Reader", env=env,
    )  # fmt: skip
    with (folder / "LocalSettings.php").open("a") as settings:
        settings.write(
            "$wgServer = 'http://' . ($_SERVER['HTTP_HOST'] ?? '127.0.0.1');\n"
            "$wgGroupPermissions['*']['read'] = $wgPingback = $wgEnableEmail = false;\n"
            f"$wgJobRunRate = 0;\n$wgCacheDirectory = '{folder}';\n"
        )
    pages = "".join(
        f"<page><title>{title}</title><revision><text>About {title}</text></revision></page>"
        for title in (each.replace("&", "&amp;") for each in titles)
    )
    (dump := folder / "pages.xml").write_text(f"<mediawiki>{pages}</mediawiki>", encoding="utf-8")
    _run(*php, MEDIAWIKI / "maintenance/importDump.php", "--no-updates", dump, env=env)
    with _php_server(folder, env, "-t", str(MEDIAWIKI)) as port:
        yield port


def stored_text(project):
    """Every value that a project has stored."""
    files = [path for path in project.folder.rglob("*") if path.is_file()]
    return "\n".join(
        repr(pq.ParquetFile(path).read().to_pylist() if path.suffix == ".parquet" else path.read_bytes())
        for path in files
    )
