"""Lets a browser that is logged in to Airflow 3.0 or 3.1.0 reach the pages.

Those versions keep the user's token in the browser's storage, where no request carries it. So a request with no
token gets a small page that copies it into a short-lived cookie for our paths, and asks again.
"""

from __future__ import annotations

from collections.abc import Mapping

from markupsafe import Markup

from metered_fetch.report.rendering import allowing
from metered_fetch.web.visit import Answer

COOKIE = "metered_fetch_token"
# The cookie outlives logging out by this long.
_SECONDS = 20
_SCRIPT = f"""
const form = document.forms[0], token = localStorage.getItem("token");
if (token) {{
  const secure = location.protocol == "https:" ? "; Secure" : "";
  document.cookie = `{COOKIE}=${{token}}; Path=${{form.dataset.root}}; Max-Age={_SECONDS}; SameSite=Lax${{secure}}`;
  form.method == "post" ? HTMLFormElement.prototype.submit.call(form) : location.reload();
}} else location.replace(form.dataset.login);
"""
_POLICY = f"default-src 'none'; script-src {allowing(_SCRIPT)}; form-action 'self'; frame-ancestors 'self'"


def bridge_page(root: str, login_url: str, posted: Mapping[str, str] | None) -> Answer:
    """A form that was `posted` is sent again, and still needs the signed token that only our own pages have."""
    fields = Markup().join(
        Markup('<input type="hidden" name="{}" value="{}">').format(*item) for item in (posted or {}).items()
    )
    html = Markup(
        '<!doctype html><title>Logging in</title><form method="{}" data-root="{}" data-login="{}">{}</form>'
        "<script>{}</script>"
    ).format("get" if posted is None else "post", root, login_url, fields, Markup(_SCRIPT))
    return Answer(html, 401, {"Content-Security-Policy": _POLICY})
