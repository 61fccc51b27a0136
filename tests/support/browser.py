"""Chromium, kept to loopback."""

import os
import shutil
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.support.airflow import PASSWORD

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@contextmanager
def chromium():
    program = os.environ.get("CHROMIUM") or shutil.which("chromium")
    assert program, "Install Chromium, or name its program in the variable CHROMIUM."
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


def new_tab(browser, **options):
    """Open a tab with cookies and storage of its own. `options` are those of Playwright's `new_context`."""
    tab = browser.new_page(**options)
    tab.set_default_timeout(60_000)
    tab.context.route(lambda url: not url.startswith("http://127.0.0.1:"), lambda route: route.abort())
    return tab


@contextmanager
def browser_tab():
    with chromium() as browser:
        yield new_tab(browser)


def log_in(tab, user="admin"):
    """Fill in the login form that the tab shows."""
    tab.locator("[name=username]").fill(user)
    tab.locator("[name=password]").fill(PASSWORD)
    tab.locator("[type=submit]").click()
