"""Filling a job's gaps: the price, and then a DAG run for each date.

Airflow 2 has no way for a web server to start a backfill, and Airflow 3 allows a DAG only one at a time.
"""

from __future__ import annotations

from typing import NamedTuple

from metered_fetch.actions.fill import Quote, can_fill, quote, why_not
from metered_fetch.runs import slots
from metered_fetch.runs.health import Health
from metered_fetch.runs.liveness import as_they_are
from metered_fetch.runs.slots import Slot
from metered_fetch.store.files.layout import stamp_of
from metered_fetch.web.calendar import Year
from metered_fetch.web.context import JobContext
from metered_fetch.web.visit import Answer, redirect

# One fewer than the least `max_active_runs` of a job's DAG, so that its scheduled run can still start.
MOST_AT_ONCE = 31
REFRESH = 5


class DayGaps(NamedTuple):
    gaps: list[Slot]
    series: list[Slot]
    """The unbroken series that they are part of."""
    obstacle: str | None


class Choice(NamedTuple):
    """What becomes of the gaps in a range."""

    obstacle: str | None
    quote: Quote
    requested: list[Slot]
    left_over: int
    lost: int


def on_day(context: JobContext, year: Year, day: str) -> DayGaps | None:
    gaps = [slot for slot in year.slots if slot.is_gap and slot.stamp.startswith(day)]
    if not gaps:
        return None
    around = (each for each in slots.series(year.slots) if each[0].stamp[:8] <= day <= each[-1].stamp[:8])
    obstacle = _obstacle(context, year.health)
    if not obstacle and not any(can_fill(year.health, slot) for slot in gaps):
        obstacle = "Its run was for the pages as they then were, so a new one cannot stand for that date."
    return DayGaps(gaps, [slot for each in around for slot in each], obstacle)


def page(context: JobContext) -> Answer:
    choice = _choose(context)
    form = None
    if (fills := choice.quote.fills) and context.may_trigger and not choice.quote.objection:
        terms = {"from": stamp_of(fills[0].date), "to": stamp_of(fills[-1].date), "units": choice.quote.units}
        form = terms | {"token": context.token("fill", *terms.values())}
    asked = ((each, context.visit.viewer.last_request(context.job, stamp_of(each.date))) for each in fills)
    failed = {each: request.run_id for each, request in asked if request and request.state == "failed"}
    refresh = REFRESH if choice.requested and not form else None
    return context.page(
        "fill.html", refresh=refresh, choice=choice, form=form, failed=failed, most=MOST_AT_ONCE
    )


def request(context: JobContext) -> Answer:
    first, last, units = (context.visit.fields.get(name, "") for name in ("from", "to", "units"))
    if not context.may_trigger:
        return context.message(
            403, "Not started", "A backfill needs the permission to trigger this job's DAG."
        )
    if not context.is_signed("fill", first, last, units):
        return context.message(
            403, "Not started", "That form was not made for this request. Open the job again."
        )
    choice = _choose(context)
    if reason := choice.obstacle or choice.quote.objection:
        return context.message(409, "Not started", reason)
    if choice.quote.units > int(units):
        return context.message(
            409, "Not started", "It now takes more than the form said. Open the job again."
        )
    for each in choice.quote.fills:
        conf = {"date": each.date.isoformat(), "replay": each.replay}
        context.visit.viewer.trigger(context.job, f"fill__{stamp_of(each.date)}__gap", conf)
    return redirect(f"{context.url}/fill?from={first}&to={last}")


def _choose(context: JobContext) -> Choice:
    """Without a range, take the gaps that need attention."""
    deployment, fields = context.deployment, context.visit.fields
    health = deployment.database.read(lambda each: Health.read(each, context.job, context.entry))
    year = Year.of(health.with_runs(as_they_are(health.runs, deployment)), deployment)
    health, asked = year.health, context.visit.viewer.requested(context.job)
    found = {slot.run_stamp: slot for slot in (*health.gaps, *year.slots)}
    if "from" in fields:
        stamps = [stamp for stamp in found if fields["from"] <= stamp <= fields.get("to", fields["from"])]
    else:
        stamps = [*(slot.run_stamp for slot in health.gaps), *asked & found.keys()]
    chosen = [found[stamp] for stamp in sorted(set(stamps))]
    gaps = [slot for slot in chosen if slot.is_gap and slot.run_stamp not in asked]
    obstacle = _obstacle(context, health)
    fillable = [] if obstacle else [slot for slot in gaps if can_fill(health, slot)]
    room = max(0, MOST_AT_ONCE - len(asked))
    return Choice(
        obstacle,
        quote(health, deployment, fillable[:room]),
        requested=[slot for slot in chosen if slot.run_stamp in asked or slot.state == slots.RUNNING],
        left_over=len(fillable[room:]),
        lost=len(gaps) - len(fillable),
    )


def _obstacle(context: JobContext, health: Health) -> str | None:
    if reason := why_not(health):
        return reason
    if context.jobs[context.job] == "broken":
        return "Its job file is wrong. Fix that first."
    if context.job not in context.visit.viewer.factory_dags:
        return (
            f"Airflow has no DAG from its job file. `metered-fetch status {context.job}` prints the commands."
        )
    return None
