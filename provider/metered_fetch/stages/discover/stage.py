"""The discover stage: writes every entry that the job's sources list, and each origin's robots.txt."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise

import pyarrow as pa
import pyarrow.compute as pc

from metered_fetch.errors import DiscoveryError, Wait
from metered_fetch.job.sections import Expect
from metered_fetch.job.values import HOUR
from metered_fetch.policy.checks import tolerated_failures
from metered_fetch.policy.job_secrets import UrlSecrets
from metered_fetch.policy.keys import fingerprint, fraction
from metered_fetch.policy.scope import Scope
from metered_fetch.policy.sources import UNKNOWN, source_id
from metered_fetch.policy.urls import hostname_of, normalise, origin_of
from metered_fetch.runs import incidents
from metered_fetch.runs.deployment import Deployment
from metered_fetch.runs.run import Run, digest
from metered_fetch.runs.session_config import check_job, session_config, url_secrets
from metered_fetch.runs.versions import log_for_fetching
from metered_fetch.sources.entry import Entries, Entry, Invalid
from metered_fetch.sources.url_columns import count_origins
from metered_fetch.stages.discover.named_urls import OpenFolder, listed_entries, start_urls
from metered_fetch.stages.discover.sitemaps import Sitemaps, TooManyUrls
from metered_fetch.stages.discover.steps import follow_replies, for_replay, prepare_steps, take_over_replies
from metered_fetch.store.files.attempts import AttemptLog
from metered_fetch.store.files.documents import Discovery, RunStart
from metered_fetch.store.files.folder import Folder, RowWriter
from metered_fetch.store.files.tables import ENTRIES_FILE, FOUND, ROBOTS_FILE, Found, read_robots
from metered_fetch.store.files.tables import ROBOTS as ROBOTS_SCHEMA
from metered_fetch.store.state.database import Database
from metered_fetch.store.state.leases import Lease
from metered_fetch.traffic.queued_request import ROBOTS, QueuedRequest
from metered_fetch.traffic.robots_cache import RobotsCache, robots_url
from metered_fetch.traffic.runner import Runner
from metered_fetch.traffic.session import LaneLog, Session, open_session

# How long a finished discovery serves: its own run after a crash, and other past runs if it is one's.
RECENT = HOUR
_LATEST = "discovery.json"
# The job's own `urls` and `file`, which are read whole or fail the run.
_NAMED = source_id("named")


def discover(run: Run, deployment: Deployment, runner: Runner) -> Discovery:
    if run.is_frozen:
        found = Discovery.require(run.files)
        if (again := for_replay(run.job, run.files, found)) is None:
            return found
        _collect_for_run(run, deployment, runner, again, None)
        again.save(run.files)
        return again
    check_job(run.job, deployment.vendor(deployment.account(run.job.connection)))
    found = _take_up(run)
    if found.state != "complete":
        take_over_replies(run, found)
        _jitter(run, runner)
        is_stale = _is_stale(run, found)
        found.save(run.files)
        with _lender(run, found, deployment.database, runner) as lender:
            _collect_for_run(run, deployment, runner, found, lender)
            if is_stale:
                _doubt_sources(found)
            found.save(run.files)
    if not found.entries:
        raise nothing_found(found)
    return found


def _collect_for_run(
    run: Run, deployment: Deployment, runner: Runner, found: Discovery, lender: tuple[AttemptLog, int] | None
) -> None:
    ledger = deployment.ledger(run.job, run.stamp, deployment.discovery_account(run.job))
    lane_log = LaneLog(log_for_fetching(run), ledger, round=found.round)
    key_seed = f"{run.stamp} discovery {found.started_at}"
    if (run.job.discover.steps or run.job.discover.crawl) and found.round > found.since_round:
        key_seed += f" {found.round}"  # It has taken over the earlier one's start, but not its keys.
    collect(run, deployment, runner, found, run.files.folder, lane_log, key_seed, lender=lender)


def new_discovery(run: Run, round_number: int = 0) -> Discovery:
    settings = digest(
        run.job.discover, run.job.extract.allow_hosts, run.job.connection, run.job.fetch.region, run.urls
    )
    return Discovery(
        round=round_number, settings=settings, started_at=time.time(), from_event=run.urls is not None
    )


def nothing_found(found: Discovery) -> DiscoveryError:
    skipped = "".join(f"\n  - skipped {url}: {why}" for url, why in list(found.skipped.items())[:10])
    skipped += "".join(f"\n  - {note}" for note in found.notes[:10])
    invalid = f" ({found.invalid:,} entries were not http or https URLs)" if found.invalid else ""
    return DiscoveryError(f"Discovery found no URLs{invalid}. Check the sources under `discover`.{skipped}")


def _take_up(run: Run) -> Discovery:
    """Go on with an interrupted discovery. One that failed or was refused is not trusted again."""
    earlier = Discovery.load(run.files)
    fresh = new_discovery(run, earlier.round + 1 if earlier else 0)
    if earlier is None or earlier.settings != fresh.settings or earlier.state == "failed":
        return fresh
    if earlier.state == "started":
        return earlier
    if earlier.state == "accepted":
        return earlier.model_copy(update={"state": "complete"})
    return earlier if earlier.state == "complete" and time.time() - earlier.started_at < RECENT else fresh


def _is_stale(run: Run, found: Discovery) -> bool:
    """Say whether a discovery goes on from replies that are too old to tell what the site lists now."""
    if time.time() - found.started_at < RECENT:
        return False
    is_read = (pc.field("round") >= found.since_round) & pc.field("settled") & (pc.field("purpose") != ROBOTS)
    times = [row.at for row in run.files.log.rows(is_read, only=["round", "settled", "purpose", "at"])]
    if run.job.discover.steps or run.job.discover.crawl:
        # These may take hours in any case, over many tasks, so only a pause counts.
        return any(later - earlier >= RECENT for earlier, later in pairwise([*sorted(times), time.time()]))
    return bool(times)


def _doubt_sources(found: Discovery) -> None:
    for source in found.sources:
        source.gap = source.gap or "doubtful"
    hours = (time.time() - found.started_at) / HOUR
    found.notes.append(
        f"Discovery was resumed after {hours:.0f}h, so it may lack what has been listed since."
    )


def _jitter(run: Run, runner: Runner) -> None:
    if run.kind != "scheduled" and "jitter" not in run.job.fetch.model_fields_set:
        return
    # Drawn from the run's identity, so that a rescheduled task comes to the same answer.
    delay = run.job.fetch.jitter * fraction(fingerprint(f"{run.job.id} {run.stamp}".encode()))
    left = RunStart.require(run.files).started_at + delay - time.time()
    if runner.longest_wait is not None and left > runner.longest_wait:
        raise Wait(left, "the start is jittered")
    runner.sleep(max(left, 0))


@contextmanager
def _lender(
    run: Run, found: Discovery, database: Database, runner: Runner
) -> Iterator[tuple[AttemptLog, int] | None]:
    """Yield another past run's recent discovery to borrow from. They take turns, so that only one pays."""
    if not run.is_past:
        yield None
        return
    history = run.job_files.history
    lease = Lease(database, f"discovery {run.job.id}")
    with lease.held(runner.wait_until, "another historical run is discovering"):
        latest = history.read_json(_LATEST)
        # One made before the run's window closed would miss part of it, and a run's second try wants news.
        usable = latest and latest["started_at"] > max(time.time() - RECENT, run.logical_date.timestamp())
        if usable and latest["settings"] == found.settings and not found.round:
            yield run.job_files.run(latest["run"]).log, latest["round"]
            return
        yield None
        stated = found.model_dump(include={"round", "settings", "started_at"})
        history.write_json(_LATEST, {"run": run.stamp, **stated})


class _Entries:
    """Writes entries as they are found, and keeps the counts."""

    def __init__(
        self, found: Discovery, writer: RowWriter, max_urls: int, runner: Runner, secrets: UrlSecrets
    ) -> None:
        self.origins: Counter[str] = Counter()
        self._secrets = secrets
        self._found, self._writer, self._max_urls, self._runner = found, writer, max_urls, runner

    def learn_secrets(self, url: str) -> None:
        self._found.file_has_secrets |= self._secrets.learn(url)

    def add(self, entry: Entry | Invalid, dated: bool, source: int) -> None:
        if isinstance(entry, Invalid):
            self._found.invalid += 1
            return
        if entry.carried and not self._found.carried:
            self._found.carried = list(entry.carried)
        carried = list(entry.carried.values()) if entry.carried else None
        self._writer.add(
            Found(
                self._secrets.conceal(entry.url),
                entry.lastmod.timestamp() if entry.lastmod else None,
                dated,
                carried,
                source,
            )
        )
        self.origins[origin_of(entry.url)] += 1
        self._note_added(1)

    def add_all(self, entries: Entries, dated: bool, source: int) -> None:
        urls, count = entries.urls, len(entries.urls)
        self.origins.update(count_origins(urls))
        if self._secrets.has_any:
            urls = pa.array(map(self._secrets.conceal, urls.to_pylist()), pa.string())
        columns = {
            "url": urls,
            "lastmod": pc.divide(entries.lastmods.cast(pa.int64()).cast(pa.float64(), safe=False), 1e6),
            "dated": pa.repeat(dated, count),
            "carried": pa.nulls(count, FOUND.field("carried").type),
            "source": pa.repeat(source, count),
        }
        self._writer.add_batch(pa.RecordBatch.from_pydict(columns, FOUND))
        self._note_added(count)

    def _note_added(self, count: int) -> None:
        if self._writer.count > (limit := self._max_urls):
            raise TooManyUrls(f"Discovery found over {limit:,} URLs. Narrow it, or raise discover.max_urls.")
        if self._writer.count % 4096 < count:
            self._runner.check_stop()
            self._runner.observer.progress("discover", self._writer.count, None)


def collect(
    run: Run,
    deployment: Deployment,
    runner: Runner,
    found: Discovery,
    folder: Folder,
    lane_log: LaneLog,
    key_seed: str,
    *,
    lender: tuple[AttemptLog, int] | None = None,
    waits_out_outages: bool = True,
) -> None:
    """Read the job's sources into `folder`, and complete `found`."""
    robots = RobotsCache(deployment.user_agent, read_robots(folder) if found.replay else ())
    with folder.row_writer(ENTRIES_FILE, FOUND, varied=["url"]) as writer:
        entries = _Entries(
            found, writer, run.job.discover.max_urls, runner, url_secrets(run, deployment.connections)
        )
        named = _read_named(run, deployment.open_folder, entries)
        named |= prepare_steps(run, deployment.open_folder, found, folder)
        found.named_hosts = sorted(set(map(hostname_of, named)))
        found.https_only = all(origin.startswith("https:") for origin in named)
        scope = Scope(found.named_hosts, run.job.extract.allow_hosts)
        config = session_config(
            run,
            deployment,
            lane_log.ledger.account,
            scope,
            key_seed=key_seed,
            https_only=found.https_only,
            waits_out_outages=waits_out_outages,
        )
        with (
            open_session(config, lane_log, runner, robots) as session,
            incidents.watching_outages(run.job, run.stamp, deployment.database, runner.observer, session),
        ):
            if lender:
                session.borrow(*lender)
            if run.urls is None:
                Sitemaps(run, session, found, entries.add, entries.add_all).read(run.job.discover)
                follow_replies(run, deployment, runner, session, lane_log, found, folder, entries.add, lender)
            _read_robots(run.job.expect, session, entries.origins)
    with folder.row_writer(ROBOTS_FILE, ROBOTS_SCHEMA) as robots_writer:
        for row in robots.rows():
            robots_writer.add(row)
    tally = session.journal.tally
    found.state, found.entries = "complete", writer.count
    found.units, found.requests, found.latency = tally.units, tally.requests, tally.mean_latency


def _read_named(run: Run, open_folder: OpenFolder, entries: _Entries) -> set[str]:
    """Add the URLs that need no request, and return the origins that the user named."""
    origins = set(map(origin_of, start_urls(run.job, run.variables)))
    for entry, dated in listed_entries(run.job, run.variables, open_folder):
        if isinstance(entry, Entry):
            # Another job's records hold what a site said, so they name only that site.
            origins.add(origin_of(entry.found_on or entry.url))
        if run.urls is None:
            if isinstance(entry, Entry) and run.job.discover.file and not entry.found_on:
                entries.learn_secrets(entry.url)
            entries.add(entry, dated, _NAMED)
    for text in run.urls or ():
        url = normalise(text)
        if run.urls_are_trusted:
            if url is None:
                raise DiscoveryError(f"{text!r} is not an http or https URL.")
            origins.add(origin_of(url))
        entries.add(Entry(url) if url else Invalid(text), False, UNKNOWN)
    return origins


def _read_robots(expect: Expect, session: Session, origins: Counter[str]) -> None:
    ours = {
        origin: count for origin, count in origins.items() if session.config.scope.owns(hostname_of(origin))
    }
    robots = session.robots
    session.documents(
        (
            QueuedRequest(robots_url(origin), purpose=ROBOTS, url_count=count)
            for origin, count in ours.items()
            if robots.needs_fetching(origin)
        ),
        tolerated=tolerated_failures(expect, sum(ours.values())),
    )
    if ours and all(origin in robots.unreachable for origin in ours):
        origin = next(iter(ours))
        raise DiscoveryError(
            f"{robots_url(origin)} could not be read ({robots.unreachable[origin]}), so nothing may be fetched "
            "from that host. Run again when it answers."
        )
