"""The fields of the connection form, for the Airflow versions that ask the hook for them."""

from __future__ import annotations

import json
from contextlib import suppress
from typing import Any

from markupsafe import Markup
from wtforms import StringField  # type: ignore[import-untyped]

from metered_fetch.airflow.provider_info import CONNECTION_FIELDS, CONNECTION_TYPE
from metered_fetch.airflow.version_compat import AIRFLOW_V_3_0_PLUS

_PREFIX = f"extra__{CONNECTION_TYPE}__"
_PROBLEM = Markup('<br><strong class="text-danger">Not saved. {}: {}</strong>')


def form_widgets() -> dict[str, Any]:
    # Airflow 3 draws the form itself, and its stand-in for the field takes no more than a description.
    more = {} if AIRFLOW_V_3_0_PLUS else {"render_kw": {"class": "form-control"}, "validators": [_validate]}
    return {
        name: StringField(label, description=description, **more)
        for name, (label, description) in CONNECTION_FIELDS.items()
    }


def _validate(form: Any, field: Any) -> None:
    """Keep Airflow 2 from saving a wrong connection. The first field also speaks for the values that have none."""
    from metered_fetch.job.connection import WrongConnection, read_connection
    from metered_fetch.vendors.registry import vendor_names

    if form.conn_type.data != CONNECTION_TYPE:  # Every type shares the one form.
        return
    extra = {name: form[_PREFIX + name].data for name in CONNECTION_FIELDS}
    with suppress(ValueError, TypeError):  # Airflow reports an extra that is not a JSON object.
        extra = json.loads(form.extra.data) | extra
    try:
        read_connection("", None, form.login.data, None, extra, vendor_names)
    except WrongConnection as error:
        own = field.name.removeprefix(_PREFIX)
        for name, problem in error.problems.items():
            if own == (name if name in CONNECTION_FIELDS else next(iter(CONNECTION_FIELDS))):
                # Airflow's script writes a warning of its own over the errors, but leaves the description alone.
                field.errors.append("The connection was not saved.")
                field.description += _PROBLEM.format(name, problem)
