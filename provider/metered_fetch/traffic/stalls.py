"""What to do when every host with requests left is down, paused, or has only those that are out of attempts."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from metered_fetch.errors import FetchStopped
from metered_fetch.job.values import format_duration
from metered_fetch.policy.breaker import outage_timeout
from metered_fetch.policy.reasons import Check
from metered_fetch.policy.retry import usual_span
from metered_fetch.traffic.health import Health
from metered_fetch.traffic.host_queue import Host, Hosts
from metered_fetch.traffic.queued_request import PAGE_LIKE, ROBOTS, QueuedRequest
from metered_fetch.traffic.reply_handler import ReplyHandler


@dataclass(frozen=True)
class Stall:
    reason: str
    deadline: float


@dataclass
class Stalls:
    hosts: Hosts
    replies: ReplyHandler
    urls_depending_on: Callable[[QueuedRequest], int]
    """Counts the URLs lost with a request, those waiting on it included."""
    any_status: bool
    is_optional: Callable[[str], bool]
    """Says of a URL that the run can do without its host, if that never answers."""

    def review(self, now: float) -> Stall | None:
        """With nothing in flight, end what is not worth waiting for. Return what is, if that is all there is."""
        stalled: dict[Host, Health] = {}
        for host in self.hosts.active:
            if (cause := self._cause(host, now)) is None:
                return None
            stalled[host] = cause
        if self._settle_exhausted() or not stalled:
            return None

        failures_allowed = self.replies.failures_allowed
        unfinished = sum(self.urls_depending_on(queued) for host in stalled for queued in host.all_queued())
        unfinished += sum(host.backlog for host in stalled)
        planned = max(unfinished, sum(host.planned for host in stalled))
        stalls = []
        for host, cause in stalled.items():
            retry = host.profile.rules.retry
            is_down = cause.down and cause.last_failure is not None
            likely_to_recover = not is_down or any(not queued.is_retry for queued in host.all_queued())
            limit = outage_timeout(
                retry,
                failures_allowed,
                unfinished=unfinished,
                planned=planned,
                likely_to_recover=likely_to_recover,
            )
            is_dead_link = cause is host.health and all(
                queued.purpose == ROBOTS and self.is_optional(queued.url) for queued in host.all_queued()
            )
            if is_dead_link:
                limit = min(limit, usual_span(retry))
            since = now if cause.streak.since is None else cause.streak.since
            reason = (
                f"{cause.name} has been down for {format_duration(round(now - since))} ({cause.last_failure})"
                if is_down
                else f"{cause.name} has asked for a pause of {format_duration(cause.blocked_until - now)}"
            )
            if max(now, 0 if is_down else cause.blocked_until) < since + limit:
                stalls.append(Stall(reason, since + limit))
            elif is_dead_link or limit < retry.give_up_after or failures_allowed.can_lose(unfinished):
                for queued in host.empty():
                    self.replies.give_up(queued, Check.OUTAGE, reason)
                self.hosts.schedule(host)
            else:
                waited = f", and retry.give_up_after is {format_duration(limit)}" if limit else ""
                raise FetchStopped(
                    f"Could not fetch {next(host.all_queued()).url}: {reason}{waited}. "
                    "Run again when it is back; nothing already fetched is lost."
                )
        return min(stalls, key=lambda stall: stall.deadline) if len(stalls) == len(stalled) else None

    def _cause(self, host: Host, now: float) -> Health | None:
        for health in (self.replies.account, host.health):
            # An outage taken up from an earlier task is probed once before it is believed.
            seen_down = health.down and health.last_failure is not None
            if seen_down or health.blocked_until - now > host.profile.rules.retry.max_delay:
                return health
        return None

    def _settle_exhausted(self) -> bool:
        """Decide on requests that are out of attempts with no success since. Say whether there was any."""
        exhausted = list(self._with_exhausted())
        unfinished = sum(
            self.urls_depending_on(queued) for health, _ in exhausted for queued in health.exhausted
        )
        matters = self.replies.failures_allowed.depends_on(unfinished)
        for health, host in exhausted:
            # Too few failures to trip the breaker, but giving up would fail the run: take it for an outage.
            if matters and self._looks_down(health, host):
                health.streak.looks_like_outage = True
                health.last_failure = next(iter(health.exhausted.values()))
                self.replies.to_report[host] = None
            else:
                self.replies.give_up_exhausted(health)
        return bool(exhausted)

    def _looks_down(self, health: Health, host: Host) -> bool:
        failures = [
            failure for each in health.streak.failures.values() for failure in each if failure.is_evidence
        ]
        if self.any_status or any(failure.fault.general for failure in failures):
            return bool(failures)
        if health.good_at > -math.inf or host.planned > len(health.exhausted):
            # Where other URLs have been answered, one or two that fail last are likelier broken.
            is_more_than_a_few = len(health.exhausted) > 2 or any(each.leads_on for each in health.exhausted)
            return is_more_than_a_few and any(failure.fault.unavailable for failure in failures)
        # Nothing has answered: a 500 counts too if it is for what discovery starts from.
        is_discovery = any(queued.purpose not in PAGE_LIKE for queued in health.exhausted)
        return any(is_discovery or failure.fault.unavailable for failure in failures)

    def _with_exhausted(self) -> Iterator[tuple[Health, Host]]:
        if exhausted := self.replies.account.exhausted:
            yield self.replies.account, self.hosts.of(next(iter(exhausted)).target)
        yield from ((host.health, host) for host in self.hosts.all.values() if host.health.exhausted)
