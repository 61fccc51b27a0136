import traceback
from datetime import datetime, timedelta, timezone
from types import SimpleNamespace

import pytest

from metered_fetch.errors import JobError
from metered_fetch.job.templates import carries_date, date_variables, render

LATE = datetime(2026, 11, 30, 23, 30, tzinfo=timezone.utc)
VARIABLES = date_variables(
    LATE, LATE - timedelta(days=1), "Europe/Berlin", SimpleNamespace(timedelta=timedelta)
)
SECRET = "s3" + "cret"


@pytest.mark.parametrize(
    ("template", "text"),
    [
        ("{{ ds }} {{ ds_nodash }} {{ ts }}", "2026-12-01 20261201 2026-12-01T00:30:00+01:00"),
        ("{{ window_start | ds }}", "2026-11-30"),
        ("{{ logical_date.subtract(months=1).format('YYYY/MM') }}", "2026/11"),
        ("{{ (logical_date - macros.timedelta(days=2)) | ds_nodash }}", "20261129"),
        ("{{ logical_date | ts_nodash_with_tz }}", "20261201T003000+0100"),
        ("/a{#b}\n", "/a{#b}\n"),
    ],
)
def test_dates_are_in_the_jobs_zone(template, text):
    assert render(template, VARIABLES) == text


@pytest.mark.parametrize("template", ["{{ nope }}", "{{ ds.__class__.__mro__ }}", "{{ 1 / 0 }}", "{{ ds"])
def test_a_wrong_template_is_a_job_error(template):
    with pytest.raises(JobError, match="could not be rendered"):
        render(template, VARIABLES)


@pytest.mark.parametrize(
    "expression", ["conn[conn.a.password]", "conn.a.password.encode(conn.a.password)", "conn.a.login"]
)
def test_an_error_never_quotes_a_secret(expression):
    connections = {"a": SimpleNamespace(password=SECRET, login=None)}
    with pytest.raises(JobError) as raised:
        render(f"{SECRET} {{{{ {expression} }}}}", VARIABLES | {"conn": connections})
    assert SECRET not in "".join(traceback.format_exception(raised.value))
    assert raised.value.__context__ is None


def test_only_date_names_carry_the_date():
    assert carries_date("/{{ window_start.year }}")
    assert not any(map(carries_date, ["/ds/ts", "{{ 'ds' }}", "{{ macros.datetime.now() | ds }}"]))
