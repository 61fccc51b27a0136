"""One Airflow under a path prefix, with a scheduler, and one Chromium, for all the tests of the dashboard.

Give each test's jobs ids and sandbox routes of their own. The users are `admin`; `viewer`, who reads every DAG
and triggers none; and `outsider`, who reads only the DAG `public`, and neither its runs nor its logs on Airflow 2.
"""

import socket
from contextlib import ExitStack, closing

from metered_fetch.sandbox import Sandbox
from tests.support.airflow import AIRFLOW_3, PASSWORD, Airflow
from tests.support.browser import chromium, log_in, new_tab
from tests.support.mail import mail_server
from tests.support.project import ROOT, Project

PREFIX = "/ops"
PAGES = "/metered-fetch"


class Dashboard(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.complaints = []
        self._logins, self._tabs = {}, []

    def start(self):
        self.box = self.enter_context(Sandbox(pages=6))
        self.project = self.enter_context(closing(Project(self.folder, self.box)))
        self.inbox, mail_connection = self.enter_context(mail_server())
        self.statsd = self.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        self.statsd.bind(("127.0.0.1", 0))
        self.project.run(self.project.job("public"))
        env = self.project.env | {
            "AIRFLOW_CONN_SMTP_DEFAULT": mail_connection,
            "AIRFLOW__METRICS__STATSD_ON": "True",
            "AIRFLOW__METRICS__STATSD_HOST": "127.0.0.1",
            "AIRFLOW__METRICS__STATSD_PORT": str(self.statsd.getsockname()[1]),
            "AIRFLOW__METRICS__METRICS_ALLOW_LIST": "^metered_fetch.secret",
            "AIRFLOW__METRICS__METRICS_USE_PATTERN_MATCH": "True",
            # Airflow would otherwise keep a DAG that changed in the last 30 seconds.
            "AIRFLOW__CORE__MIN_SERIALIZED_DAG_UPDATE_INTERVAL": "0",
            "AIRFLOW__SCHEDULER__PARSING_CLEANUP_INTERVAL": "3",
            # Or a connection that Chromium opens ahead of need blocks Airflow 2's one worker for two minutes.
            "GUNICORN_CMD_ARGS": "--threads 4",
        }
        users = {"viewer": "Viewer", "outsider": "Viewer"} if AIRFLOW_3 else {}
        self.airflow = airflow = self.enter_context(
            Airflow(self.folder / "airflow", env, dags=self.folder / "dags", users=users)
        )
        airflow.url += PREFIX
        airflow.env[f"AIRFLOW__{'API' if AIRFLOW_3 else 'WEBSERVER'}__BASE_URL"] = airflow.url
        if AIRFLOW_3:
            airflow.env["AIRFLOW__CORE__AUTH_MANAGER"] = "tests.support.auth_manager.OneDagForOutsiders"
            airflow.env["PYTHONPATH"] = str(ROOT)
            airflow.env["AIRFLOW__CORE__EXECUTION_API_SERVER_URL"] = f"{airflow.url}/execution/"
        airflow.start().wait_for_dag("public")
        if not AIRFLOW_3:
            self._add_airflow_2_users()
        self.browser = self.enter_context(chromium())
        return self

    def _add_airflow_2_users(self):
        airflow = self.airflow
        airflow.wait_for(lambda: airflow.sql("select 1 from ab_view_menu where name = 'DAG:public'"))
        actions = [
            {"action": {"name": "can_read"}, "resource": {"name": name}} for name in ("Website", "DAG:public")
        ]
        airflow.api("POST", "roles", {"name": "OneDag", "actions": actions})
        for name, role in (("outsider", "OneDag"), ("viewer", "Viewer")):
            names = dict.fromkeys(("username", "first_name", "last_name"), name)
            person = {"email": f"{name}@example.com", "password": PASSWORD, "roles": [{"name": role}]}
            airflow.api("POST", "users", names | person)

    def job(self, id, **settings):
        """Write a job as `Project.job` does, and return it once Airflow has its DAG."""
        job = self.project.job(id, **settings)
        self.parse()
        self.airflow.wait_for_dag(id)
        return job

    def parse(self):
        """Have Airflow read the job files again, and wait until it has."""

        def parsed():
            return self.airflow.sql("select last_parsed_time from dag where dag_id = 'public'")

        token = self.airflow.api("GET", "dags/public")["file_token"]
        # The first may have begun before the files changed.
        for _ in range(2):
            before = parsed()
            self.airflow.client().put(f"/api/v{2 if AIRFLOW_3 else 1}/parseDagFile/{token}")
            self.airflow.wait_for(lambda before=before: parsed() != before, "the jobs to be parsed")

    def client(self, user="admin"):
        """Return an HTTP client that is logged in. Its paths start with PAGES."""
        return self.airflow.client(user) if AIRFLOW_3 else self.airflow.browser(user)

    def tab(self, user=None, **options):
        """Open a blank tab, logged in if a user is named. It is closed when the test ends."""
        if user and user not in self._logins:
            first = self.tab()
            first.goto(f"{self.airflow.url}{PAGES}/")
            log_in(first, user)
            first.get_by_role("link", name="Back to Airflow").wait_for()
            self._logins[user] = first.context.storage_state()
            first.close()
        tab = new_tab(self.browser, storage_state=self._logins.get(user), **options)
        tab.on("console", lambda line: "Content Security" in line.text and self.complaints.append(line.text))
        self._tabs.append(tab)
        return tab

    def open(self, path="", user="admin", **options):
        """Return a tab that shows one of our pages, such as `jobs/public`."""
        tab = self.tab(user, **options)
        tab.goto(f"{self.airflow.url}{PAGES}/{path}")
        return tab

    def end_test(self):
        while self._tabs:
            self._tabs.pop().close()
        complaints, self.complaints[:] = self.complaints[:], []
        assert not complaints
