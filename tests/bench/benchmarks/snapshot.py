"""Keeps PostgreSQL busy while an old snapshot stops it from removing dead rows."""

import json
import os
import shutil
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

from harness.databases import Postgres
from harness.process import MB, Failure, expect
from harness.project import ServerProject, payloads
from harness.session import Session

from benchmarks.postgres import CONNECTIONS, enqueue

# The snapshot is released early if less of the disk is free.
RESERVE = 3e9
HOLDER = "FROM pg_stat_activity WHERE application_name = 'holder' AND backend_xmin IS NOT NULL"
TABLES = "FROM pg_class WHERE relnamespace = 'jobwick'::regnamespace AND relkind = 'r'"
# It asks what the workers ask. A count would read every dead row, and take longer than the jobs.
UNTIL_TAKEN = """DO $$ BEGIN
    WHILE (SELECT ready FROM jobwick.look(NULL)) <> '{}' LOOP
        COMMIT;
        PERFORM pg_sleep(0.01);
    END LOOP;
END $$"""
# No table is being vacuumed, or is past autovacuum's default threshold.
VACUUMED = f"""NOT EXISTS (SELECT FROM pg_stat_progress_vacuum) AND NOT EXISTS (
    SELECT FROM pg_stat_all_tables JOIN pg_class ON oid = relid
    WHERE n_dead_tup > 50 + 0.2 * greatest(reltuples, 0)
        AND relid IN (SELECT unnest(ARRAY[oid, reltoastrelid]) {TABLES})
)"""


@dataclass
class Round:
    way: str
    jobs: int
    began: float
    ended: float


def rate(rounds: list[Round], way: str | None) -> list[float]:
    chosen = [one for one in rounds if way in (None, one.way)]
    return [sum(one.jobs for one in chosen) / sum(one.ended - one.began for one in chosen)]


def hold_seconds(session: Session) -> int:
    text = os.environ.get("JOBWICK_BENCH_HOLD") or str(session.size(600, 1))
    if not text.isdecimal():
        raise Failure(f"JOBWICK_BENCH_HOLD must be a whole number of seconds, not {text}")
    return int(text)


def run(session: Session) -> None:
    hold, many, few = hold_seconds(session), session.size(50_000, 100), session.size(2000, 20)
    stretch = hold / 10
    server = Postgres(session, *["autovacuum_naptime=1"] * session.quick).fresh()
    project, jobs = ServerProject(session, server), payloads(session, many)
    worker = project.start("work").ready()
    ways: dict[str, tuple[int, Callable[[], object]]] = {
        "`send --from`": (many, lambda: project.send(jobs, many)),
        "one SQL statement": (many, lambda: server.at_once(enqueue(), many)),
        "a transaction each": (few, lambda: server.singly(f"SELECT {enqueue()}", few, CONNECTIONS)),
    }
    cycles: list[list[Round]] = []

    def sizes() -> dict[str, float]:
        query = f"SELECT json_object_agg(relname, pg_total_relation_size(oid)) {TABLES}"
        return {table: size / MB for table, size in json.loads(server.sql(query)).items()}

    def load(seconds: float) -> None:
        """Fills and drains in each way in turn, at least once."""
        deadline = time.monotonic() + seconds
        while True:
            cycles.append([])
            for way, (count, fill) in ways.items():
                began = time.monotonic()
                fill()
                waiter = server.start(UNTIL_TAKEN)
                while waiter.running(1):
                    if not worker.running() or time.monotonic() > began + 600:
                        raise worker.failure("did not take the jobs")
                waiter.finish()
                cycles[-1].append(Round(way, count, began, time.monotonic()))
            speed, size = rate(cycles[-1], None)[0], sum(sizes().values())
            print(f"{session.name}: {speed:,.0f} jobs/s, {size:,.0f} MB", file=sys.stderr)
            if time.monotonic() > deadline or shutil.disk_usage(session.folder).free < RESERVE:
                return

    load(0)
    load(stretch)
    before, taken = [one for cycle in cycles[1:] for one in cycle], len(cycles)
    size_before = sizes()

    begin = ["SET application_name = holder", "BEGIN ISOLATION LEVEL REPEATABLE READ"]
    server.start(*begin, "SELECT FROM jobwick.format", "SELECT pg_sleep(1e6)")
    server.until("a snapshot", f"EXISTS (SELECT {HOLDER})")
    load(hold)
    end = cycles[-1][-1].ended
    held = end - cycles[taken][0].began
    last = [one for cycle in cycles[taken:] if cycle[-1].ended >= end - stretch for one in cycle]
    peak, status = sizes(), project.run("status")
    expect("snapshots still held", server.sql(f"SELECT pg_terminate_backend(pid) {HOLDER}"), "t")

    released = time.monotonic()
    server.until("autovacuum catching up", VACUUMED, session.size(1800, 60))
    vacuuming, after = time.monotonic() - released, sizes()
    worker.stop()
    total = sum(one.jobs for cycle in cycles for one in cycle)
    project.drain()
    project.check(total)

    report, what = session.report, f"After {held:,.0f} s of a snapshot"
    for way in (None, *ways):
        ours, theirs = rate(last, way), rate(before, way)
        name, target = (f"{what}, by {way}", "") if way else (what, "at least 0.7")
        report.ratio(name, "jobs/s", ours, "before the snapshot", theirs, target)
    report.figure(f"{what}, `status`", "s", [status.seconds])
    for when, tables in {"before": size_before, "at the peak": peak, "vacuumed": after}.items():
        report.figure(f"The schema's size, {when}", "MB", [sum(tables.values())])
    parts = (f"`{t}` {peak[t]:,.0f} and {after[t]:,.0f}" for t in ("pages", "inbox", "records"))
    report.note(
        f"One worker ran {total:,} no-op jobs, with history. Rounds follow each other with no "
        f"pause: {many:,} jobs by `send --from`, {many:,} by one SQL statement, and {few:,} in a "
        f"transaction each on {CONNECTIONS} connections. A round is timed from the start of its "
        f"sending until its last job is taken, and a rate covers at least {stretch:g} s. "
        f"Autovacuum caught up {vacuuming:,.0f} s after the release, with the worker idle. In MB "
        f"at the peak and then: {', '.join(parts)}. History is in `records`."
    )
    if held < hold:
        report.note(f"**The disk was nearly full, so the snapshot was not held for {hold} s.**")
    report.note(server.terms)
