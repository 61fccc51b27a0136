"""Why a URL or a run was not published, and what can be done about it. Summaries and dead letters store these names."""

from __future__ import annotations

import enum


class Name(str, enum.Enum):
    """A value that is stored, compared and printed as its text."""

    def __str__(self) -> str:
        return str(self.value)


class LeftOut(Name):
    """Why a discovered URL is not in the plan."""

    INVALID = "invalid"
    OFF_SITE = "off_site"
    EXCLUDED = "excluded"
    ROBOTS = "robots"
    DUPLICATE = "duplicate"
    UNCHANGED = "unchanged"
    NOT_DUE = "not_due"
    LIMIT = "limit"
    OUTSIDE_WINDOW = "outside_window"
    NO_DATE = "no_date"


class Check(Name):
    """What a page, or a whole run, failed on. A field's own check is named by `field_check`."""

    # No page came.
    NOT_FETCHED = "not_fetched"
    ROBOTS = "robots"
    ROBOTS_ON_REDIRECT = "robots_on_redirect"
    ROBOTS_UNREACHABLE = "robots_unreachable"
    REFUSED = "refused"
    ATTEMPTS = "attempts"
    OUTAGE = "outage"
    BUDGET = "budget"
    # The page is not the one wanted.
    GONE = "gone"
    STATUS = "status"
    FINAL_URL = "final_url"
    REGION_USED = "region_used"
    CONTENT_TYPE = "content_type"
    BYTES = "bytes"
    CONTAINS = "contains"
    IDENTICAL_BODIES = "identical_bodies"
    EMPTY_BODY = "empty_body"
    META_REFRESH = "meta_refresh"
    CHALLENGE = "challenge"
    LOGIN_WALL = "login_wall"
    ERROR_PAGE = "error_page"
    UNREADABLE = "unreadable"
    BLANK = "blank"
    ITEMS = "items"
    PARSER = "parser"
    # A list of many pages was not read whole.
    REQUEST = "request"
    CUT_SHORT = "cut_short"
    LOOP = "loop"
    TOTAL = "total"
    MAX_PAGES = "max_pages"
    NOT_STORED = "not_stored"
    # The run as a whole.
    WHOLE_LISTS = "whole_lists"
    FETCH = "fetch"
    MIN_SUCCESS = "min_success"
    MAX_GONE = "max_gone"
    URL_COUNT = "url_count"
    RECORD_COUNT = "record_count"
    PLAN_GROWTH = "plan_growth"
    DATE_IGNORED = "date_ignored"


_TAKEN = frozenset({*LeftOut, *Check})


def field_check(field: str) -> str:
    """Return the name of the check on a field: its own, unless that would pass for one of the above."""
    return f"fields.{field}" if field in _TAKEN else field


class Remedy(Name):
    """A way out of a failed run."""

    REPLAY = "replay"
    CORRECT_JOB = "correct_job"
    REPAIR = "repair"
    ACCEPT = "accept"
    ACCEPT_UNCHANGED = "accept_unchanged"
    DROP_DATE = "drop_date"
    RESUME = "resume"
    FIX_CAUSE = "fix_cause"
    CLEAR_TASK = "clear_task"

    @property
    def when(self) -> str:
        return _REMEDIES[self][0]

    def command(self, run_option: str) -> str | None:
        """`run_option` names the run on the command line."""
        name = _REMEDIES[self][1]
        return name and f"metered-fetch {name} {run_option}"

    def advice(self, run_option: str) -> str:
        return ": ".join(filter(None, [self.when, self.command(run_option)]))


# When each applies, and the command that takes it.
_REMEDIES: dict[Remedy, tuple[str, str | None]] = {
    Remedy.REPLAY: ("To fetch the failed pages again", "replay"),
    Remedy.CORRECT_JOB: (
        "If the job's `expect` or `fields` are wrong, correct them; then no page is bought twice",
        "run",
    ),
    Remedy.REPAIR: ("To see the evidence, and with --apply to edit the job", "repair"),
    Remedy.ACCEPT: ("If the change is real", "accept"),
    Remedy.ACCEPT_UNCHANGED: ("If these pages really have not changed", "accept"),
    Remedy.DROP_DATE: ("If the site keeps no earlier versions, take the date out of the job; then", "run"),
    Remedy.RESUME: ("To go on with it", "run"),
    Remedy.FIX_CAUSE: ("Fix the cause; then no page is bought twice", "run"),
    Remedy.CLEAR_TASK: (
        "Fix the cause, then clear the task in Airflow, which still has the run's URLs",
        None,
    ),
}
