"""Decides what becomes of a request after each reply: settle it, retry it, or hold it."""

from __future__ import annotations

import math
import random
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from metered_fetch.errors import AccountError
from metered_fetch.job.sections import DIRECT
from metered_fetch.policy.breaker import FailureAllowance
from metered_fetch.policy.checks import Miss, body_rules, check_page
from metered_fetch.policy.envelope import Envelope, Outcome, Reply
from metered_fetch.policy.headers import to_stored
from metered_fetch.policy.keys import spends_key
from metered_fetch.policy.reasons import Check
from metered_fetch.policy.retry import Fault, backoff, fault_of, retry_after_seconds, why_exhausted
from metered_fetch.policy.urls import host_of
from metered_fetch.policy.validators import validator_of
from metered_fetch.store.files.attempts import GAVE_UP, OUTAGE, Attempt
from metered_fetch.traffic.budget import BudgetDebits
from metered_fetch.traffic.conditional import StoredVersions
from metered_fetch.traffic.config import SessionConfig
from metered_fetch.traffic.health import Health
from metered_fetch.traffic.host_queue import Host, Hosts
from metered_fetch.traffic.journal import Journal
from metered_fetch.traffic.masking import Masking
from metered_fetch.traffic.queued_request import PAGE, PAGE_LIKE, REDIRECT, ROBOTS, QueuedRequest
from metered_fetch.traffic.redirects import follow_redirect
from metered_fetch.traffic.resume import ResumeState


@dataclass(slots=True)
class Exchange:
    """One request and its reply. Times are on the monotonic clock."""

    host: Host
    queued: QueuedRequest
    key: str
    scheduled_at: float
    sent_at: float
    received_at: float
    reply: Reply
    not_modified: bool = False
    """The reply was a 304, and its envelope is now the stored page."""


@dataclass(slots=True)
class FetchResult:
    queued: QueuedRequest
    attempt: Attempt
    envelope: Envelope | None
    miss: Miss | None

    @property
    def why(self) -> str:
        """Say why a document could not be had."""
        return self.attempt.detail or f"status {self.attempt.status}"


def wall_clock(moment: float) -> float:
    return moment + time.time() - time.monotonic()


def _timing(exchange: Exchange) -> dict[str, Any]:
    sent_at = wall_clock(exchange.sent_at)
    return {
        "scheduled_at": sent_at - (exchange.sent_at - exchange.scheduled_at),
        "sent_at": sent_at,
        "latency": exchange.received_at - exchange.sent_at,
        "pace": None if math.isinf(exchange.host.pace) else exchange.host.pace,
    }


class ReplyHandler:
    def __init__(
        self,
        config: SessionConfig,
        hosts: Hosts,
        journal: Journal,
        debits: BudgetDebits,
        on_settled: Callable[[FetchResult], None],
    ) -> None:
        self.account = Health(f"the {config.vendor.name} connection {config.account.conn_id!r}")
        self.failures_allowed = FailureAllowance()
        self.to_report: dict[Host, None] = {}
        """Hosts of which the other workers must be told at once."""
        self._config, self._hosts, self._journal, self._debits = config, hosts, journal, debits
        self._on_settled, self._masking = on_settled, Masking(config)
        self.stored_versions = StoredVersions(journal.log.page_files)

    def take(self, exchange: Exchange) -> None:
        """Deal with a reply. Raises AccountError if no request can work."""
        queued, reply = exchange.queued, exchange.reply
        if queued.cookies and reply.envelope and self._config.vendor.forwards_cookies:
            page = reply.envelope
            queued.got_cookies |= queued.cookies.take(page.final_url or page.url, page.headers)
        fault = fault_of(reply)
        if reply.outcome is Outcome.ACCOUNT and fault is None:
            self._record(exchange, check="account")
            raise AccountError(
                f"{self._config.vendor.name} refused connection {self._config.account.conn_id!r}: {reply.detail}. "
                "Fix the key or the account, then run again; nothing already fetched is lost."
            )
        if fault is None and follow_redirect(self._config, queued, reply):
            self._follow_redirect(exchange)
            return
        as_it_came = reply.envelope
        if reply.envelope and not queued.secret:
            reply.envelope = self._masking.page(reply.envelope, queued)
        self._update_health(exchange, fault)
        if fault is not None:
            self._retry_or_give_up(exchange, fault)
        else:
            miss = self._check(queued, reply)
            has_passed = miss is None and queued.purpose == PAGE
            passed = body_rules(self._hosts.of(queued.url).profile.rules.expect) if has_passed else None
            attempt = self._record(
                exchange, settled=True, check=miss.check if miss else None, body_rules=passed
            )
            self._settle(
                FetchResult(queued, attempt, as_it_came if queued.unmasked else reply.envelope, miss)
            )

    async def take_not_modified(self, exchange: Exchange, answer: Envelope) -> None:
        """Deal with a 304 as if the site had sent the stored page. Failing that, ask for the page in full."""
        queued = exchange.queued
        answer = replace(self._masking.page(answer, queued), url=queued.url)
        if page := await self.stored_versions.confirmed_by(answer, queued.earlier or ""):
            exchange.reply.envelope, exchange.not_modified = page, True
            self.take(exchange)
            return
        exchange.reply.envelope, queued.validator = answer, None
        self._update_health(exchange, None)
        self._record(exchange, check="not_stored")
        self._hosts.queue(queued, first=True)

    def abandon(self, exchange: Exchange) -> None:
        """Record a request that was cut off by a stop."""
        self._record(exchange, check="interrupted")

    def give_up(self, queued: QueuedRequest, check: Check, detail: str) -> None:
        detail = self._masking.text(detail, queued) or ""
        attempt = self._journal.add(
            outcome=GAVE_UP, url=queued.url, purpose=queued.purpose, position=queued.position, settled=True,
            check=check, detail=detail,
        )  # fmt: skip
        self._settle(FetchResult(queued, attempt, None, Miss(check, "a page", detail)))

    def resume(self, queued: QueuedRequest, resumed: ResumeState, *, first: bool = False) -> None:
        """Queue a request, with whatever earlier tasks used up of its attempts and saw of an outage."""
        rows = resumed.restore(queued)
        host, offset = self._hosts.of(queued.url), time.monotonic() - time.time() if rows else 0.0
        if queued.failed_before:
            host.health.streak.known_failing.add(queued)
        for row in rows:
            fault = fault_of(Reply(Outcome(row.outcome), row.envelope(b"") if row.status else None))
            if (
                not (fault and fault.may_be_outage)
                or row.sent_at is None
                or row.replayed
                or row.check == "interrupted"
            ):
                continue
            health = self.account if fault.of_account else host.health
            last_good = (
                max(resumed.last_good.values(), default=0)
                if fault.of_account
                else resumed.last_good[host.name]
            )
            if row.sent_at < last_good:
                health.streak.known_failing.add(queued)
            elif row.at > resumed.stopped_at:
                health.streak.fail(queued, fault, row.sent_at + offset)
                if resumed.in_outage(row):
                    health.down = health.streak.looks_like_outage = True
                health.refundable += [(queued, row.backoff is not None)] * resumed.counts(row)
            elif resumed.counts(row):
                # What failed on the way to a stop gets its attempts back: the user has asked for another go.
                queued.tries -= 1
        if not rows:
            self._hosts.queue(queued, first=first)
        elif exhausted := why_exhausted(host.profile.rules.retry, queued.tries):
            host.health.exhausted[queued] = f"{rows[-1].detail or rows[-1].check} {exhausted}"
        else:
            queued.first_failed = (
                rows[0].at + offset if queued.tries and rows[0].at > resumed.stopped_at else None
            )
            host.back_off(queued, rows[-1].at + (rows[-1].backoff or 0) + offset)
            self._hosts.schedule(host)

    def on_breaker_state(self, health: Health, *, is_open: bool) -> None:
        """Take the shared breaker's answer to this worker's claim of an outage."""
        if not is_open:
            self._close_streak(health)
            return
        if not health.down and health.streak.since is not None:
            # On record, so that the next task also leaves these failures out of the attempts.
            for name in {host_of(queued.url) for queued in health.streak.failures}:
                self._journal.add(outcome=OUTAGE, detail=name, down_since=wall_clock(health.streak.since))
        health.down = True
        for queued, took_budget in health.refundable:
            queued.tries, queued.first_failed = max(0, queued.tries - 1), None
            host = self._hosts.of(queued.target)
            host.retry_budget.left += took_budget
            host.end_backoffs(math.inf)
            self._hosts.schedule(host)
        for queued in health.exhausted:
            self._hosts.queue(queued)
        health.refundable, health.exhausted = [], {}

    def give_up_exhausted(self, health: Health) -> None:
        exhausted, health.exhausted = health.exhausted, {}
        for queued, why in exhausted.items():
            self.give_up(queued, Check.ATTEMPTS, why)

    def _follow_redirect(self, exchange: Exchange) -> None:
        queued, page = exchange.queued, exchange.reply.envelope
        # A front server goes on redirecting while the site behind it is down, so that is no sign of health.
        if host_of(queued.target) != exchange.host.name:
            self._update_health(exchange, None)
        # A direct fetch is one unit with all its hops. A vendor bills each call.
        units = exchange.reply.units if self._config.billed and self._config.vendor.name != DIRECT else 0
        self._debits.spend(queued, units)
        queued.reserved = queued.reserved and not units
        target = None if queued.secret else self._masking.text(queued.target, queued)
        self._journal.add(
            outcome=REDIRECT, purpose=REDIRECT, url=queued.url, final_url=target, units=units,
            status=page and page.status, exit=page and page.exit, **_timing(exchange),
        )  # fmt: skip
        self._hosts.queue(queued, first=True)

    def _update_health(self, exchange: Exchange, fault: Fault | None) -> None:
        """Tell the throttle and the breaker of a reply."""
        host, reply, sent_at = exchange.host, exchange.reply, exchange.sent_at
        if fault is None or not fault.of_account:
            self._note_success(self.account, host, sent_at)
        if reply.replayed:
            host.health.feedback.replayed = True
            self._unblock(host.health, host)
            if fault is None:
                host.health.streak.forget(exchange.queued)
            return
        health = self._health_for(fault, host)
        status = reply.envelope.status if reply.envelope else None
        if fault is not None and not fault.may_be_outage:
            self._note_success(health, host, sent_at)
            return
        if fault is None:
            # robots.txt often stays up while the site is down, so it speaks only for itself.
            if reply.envelope and (
                exchange.queued.purpose != ROBOTS or exchange.queued in health.streak.failures
            ):
                self._note_success(health, host, sent_at)
                self._note_latency(exchange)
                host.causes_vendor_errors = False
            return
        if status == 429 or reply.outcome in (Outcome.VENDOR_BUSY, Outcome.SITE_BUSY):
            health.feedback.too_many += 1
            health.note_pushback(sent_at)
            self._report_at_once(health, host)
        elif status == 503:
            health.feedback.unavailable += 1
            health.note_pushback(sent_at)
        if pause := retry_after_seconds(reply.retry_after, time.time()):
            health.paused_until = max(health.paused_until, exchange.received_at + pause)
            self._report_at_once(health, host)

    def _note_success(self, health: Health, host: Host, sent_at: float) -> None:
        health.feedback.answered += 1
        health.good_at = max(health.good_at, sent_at)
        self._unblock(health, host)
        if health.streak.is_ended_by(sent_at):
            self._close_streak(health)

    def _unblock(self, health: Health, host: Host) -> None:
        if health.blocked_until:
            health.blocked_until = host.ask_at = 0.0
            self.to_report[host] = None

    def _health_for(self, fault: Fault | None, host: Host) -> Health:
        is_the_vendors = (
            fault is not None and fault.of_account and (fault.free or not host.causes_vendor_errors)
        )
        return self.account if is_the_vendors else host.health

    def _note_latency(self, exchange: Exchange) -> None:
        host, latency = exchange.host, exchange.received_at - exchange.sent_at
        host.latency = latency if host.latency is None else 0.7 * host.latency + 0.3 * latency
        if exchange.queued.purpose in PAGE_LIKE and (floor := host.latency_watch.add(latency)):
            host.health.feedback.slow_floor = floor
            host.health.note_pushback(exchange.sent_at)

    def _report_at_once(self, health: Health, host: Host) -> None:
        health.permit_version += 1
        self.to_report[host] = None

    def _close_streak(self, health: Health) -> None:
        if health is self.account:
            # The account works after all, and a vendor may report a dead site as its own failure.
            for queued in health.streak.failures:
                self._hosts.of(queued.target).causes_vendor_errors = True
        health.streak.end()
        health.down, health.last_failure, health.refundable = False, None, []
        self.give_up_exhausted(health)

    def _retry_or_give_up(self, exchange: Exchange, fault: Fault) -> None:
        host, queued, reply = exchange.host, exchange.queued, exchange.reply
        health = self._health_for(fault, host)
        what = reply.detail or fault.reason.replace("_", " ")
        if fault.may_be_outage and not reply.replayed:
            already_claimed = health.streak.looks_like_outage and health.last_failure
            health.streak.fail(queued, fault, exchange.sent_at)
            health.last_failure = what
            if health.streak.looks_like_outage and not already_claimed:
                self._report_at_once(health, host)
        if health.down and health.streak.since is not None:
            self._record(exchange, check=fault.reason, down_since=wall_clock(health.streak.since))
            host.skip_ahead()
            self._hosts.queue(queued)
            return

        retry, now, exhausted = host.profile.rules.retry, exchange.received_at, None
        budget = host.retry_budget if queued.purpose in PAGE_LIKE and not fault.free else None
        if not fault.free:
            queued.tries, queued.first_failed = queued.tries + 1, queued.first_failed or now
            exhausted = why_exhausted(
                retry, queued.tries, failing_for=now - queued.first_failed, budget=budget
            )
        delay = 0.0 if reply.replayed else backoff(retry, max(queued.tries, 1), random.random())
        self._record(
            exchange, check=fault.reason, uses_attempt=not fault.free, backoff=None if exhausted else delay
        )
        takes_budget = budget is not None and not exhausted
        host.retry_budget.left -= takes_budget
        if fault.may_be_outage and not (fault.free or reply.replayed):
            health.refundable.append((queued, takes_budget))
        if not exhausted:
            host.back_off(queued, now + delay)
        elif fault.may_be_outage:
            health.exhausted[queued] = f"{what} {exhausted}"
        else:
            self.give_up(queued, Check.ATTEMPTS, f"{what} {exhausted}")

    def _check(self, queued: QueuedRequest, reply: Reply) -> Miss | None:
        if reply.envelope is None:
            return Miss(Check.REFUSED, "a page", reply.detail or "refused")
        if queued.purpose != PAGE:
            return None
        profile = self._hosts.of(queued.url).profile
        expect = profile.rules.expect
        if queued.request and queued.request.method != "GET":
            # A form's target often answers with nothing, or leads on to the home page.
            expect = expect.model_copy(update={"allow": [*expect.allow, Check.EMPTY_BODY, Check.GONE]})
        return check_page(reply.envelope, expect, region=profile.region, owns=self._config.scope.owns)

    def _settle(self, settled: FetchResult) -> None:
        self._debits.take_back(settled.queued)
        if settled.miss and settled.miss.check not in (Check.GONE, Check.ROBOTS):
            self.failures_allowed.failed += settled.queued.url_count
        self._on_settled(settled)

    def _record(self, exchange: Exchange, **verdict: Any) -> Attempt:
        """Write the row, and move the request's key and debit on."""
        queued, reply, page = exchange.queued, exchange.reply, exchange.reply.envelope
        keyed, generation = self._config.vendor.idempotent, queued.generation
        units = reply.units if self._config.billed else 0
        if keyed and not spends_key(reply):
            units = queued.maybe_billed = max(units, queued.maybe_billed)
        else:
            self._debits.spend(queued, units)
            queued.generation, queued.maybe_billed = generation + 1, 0
        if page is not None and queued.secret:
            verdict.update(status=page.status)
        elif page is not None:
            verdict.update(
                body=page.body, status=page.status, final_url=page.final_url, content_type=page.content_type,
                encoding=page.encoding, bytes=len(page.body), region_used=page.region_used, headers=to_stored(page.headers),
                earlier=queued.earlier, not_modified=exchange.not_modified,
                validator=validator_of(page.headers) if page.status == 200 and queued.purpose == PAGE else None,
            )  # fmt: skip
        attempt = self._journal.add(
            outcome=reply.outcome.value, url=queued.url, purpose=queued.purpose, position=queued.position,
            detail=self._masking.text(reply.detail, queued), key=exchange.key, keyed=keyed, generation=generation,
            next_generation=queued.generation, units=units, is_retry=queued.is_retry, replayed=reply.replayed,
            sets_cookies=queued.got_cookies,
            exit=page.exit if page else reply.exit, retry_policy=exchange.host.profile.retry_policy,
            **_timing(exchange), **verdict,
        )  # fmt: skip
        queued.is_retry, queued.reserved = True, queued.reserved and not units
        return attempt
