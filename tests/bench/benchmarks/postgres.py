"""The PostgreSQL backend beside graphile-worker, on one server that syncs its commits."""

from collections.abc import Callable
from functools import partial

from harness.databases import Postgres
from harness.peers import CORES, Graphile
from harness.project import ServerProject, payloads
from harness.servers import Origin
from harness.session import Sample, Session

from benchmarks import drain, latency

CONNECTIONS = 4
PEER = "graphile-worker"


def enqueue(payload: str = "'{}'") -> str:
    return f"jobwick.enqueue('drill', {payload}::json)"


def draining(session: Session, server: Postgres) -> None:
    count = session.size(200_000, 200)
    jobs = payloads(session, count)

    def jobwick(history: bool, in_sql: bool = False) -> Sample:
        project = ServerProject(session, server.fresh(), history=history)
        if in_sql:
            server.at_once(enqueue(), count)
        else:
            project.send(jobs, count)
        server.settle()
        return drain.by_jobwick(project, count, history)

    def graphile(processes: int) -> Sample:
        peer = Graphile(session, server.fresh())
        peer.fill(count)
        server.settle()
        return drain.by_peer(peer, count, processes)

    ours = {
        "`history = false`": partial(jobwick, False),
        "`history = false`, enqueued in SQL": partial(jobwick, False, in_sql=True),
        "with history": partial(jobwick, True),
    }
    # Whether PostgreSQL needs a core to itself depends on the machine.
    counts = sorted({max(1, CORES - 1), CORES}) if session.peers else []
    theirs = {f"{PEER}, {n} process{'es' * (n > 1)}": partial(graphile, n) for n in counts}
    samples = session.rounds(ours | theirs)

    for name, target in zip(ours, ["at least 2", "", ""], strict=True):
        beside = {contender: samples[contender] for contender in (name, *theirs)}
        session.report.compare(f"{count:,} no-op jobs, {name}", "jobs/s", beside, "rate", target)
    session.report.note(
        "One Jobwick worker is timed from its start to its exit, which includes sorting the jobs "
        "that were enqueued in SQL into their queue."
    )


def starting(session: Session, server: Postgres) -> None:
    warm_up, count = latency.sizes(session)

    def payload(origin: Origin) -> str:
        return f"json_build_object('ping', '{origin.url}/' || :n)"

    def jobwick(pooled: bool) -> Sample:
        server.fresh()
        origin, url = Origin(session), server.pooled() if pooled else server.url
        project = ServerProject(session, server, url, http=[origin.url])
        worker = project.start("work").ready()
        sends = server.paced(enqueue(payload(origin)), count, latency.GAP_MS, url)
        sample = latency.waits(session, origin, worker, sends)
        worker.stop()
        project.check(count)
        return sample

    def graphile() -> Sample:
        origin, peer = Origin(session), Graphile(session, server.fresh())
        worker = peer.worker().ready()
        sends = server.paced(peer.enqueue(payload(origin)), count, latency.GAP_MS)
        sample = latency.waits(session, origin, worker, sends)
        peer.finish([worker], count)
        return sample

    contenders: dict[str, Callable[[], Sample]] = {"Jobwick": partial(jobwick, False)}
    contenders |= {PEER: graphile} if session.peers else {}
    samples = session.rounds(contenders | {"PgBouncer": partial(jobwick, True)})

    report, pooled = session.report, samples.pop("PgBouncer")
    for rank in ("p50", "p99"):
        report.compare(f"Enqueue in SQL to start, {rank}", "ms", samples, rank, "at most 1")
    for rank in ("p50", "p99"):
        report.figure(f"Enqueue in SQL to start through PgBouncer, {rank}", "ms", pooled[rank])
    report.note(
        f"For the time to start, pgbench enqueues {count - warm_up} jobs, {latency.GAP_MS} ms "
        f"apart, after {warm_up} to warm up. The time runs from just before its statement to the "
        "arrival of the job's first act, a GET. PgBouncer is in transaction mode with two "
        "sessions, and both pgbench and the worker go through it."
    )


def enqueuing(session: Session, server: Postgres) -> None:
    count = session.size(20_000, 40)

    def jobwick() -> Sample:
        project = ServerProject(session, server.fresh())
        rate = server.singly(f"SELECT {enqueue()}", count, CONNECTIONS)
        project.drain()
        project.check(count)
        return {"rate": rate}

    def graphile() -> Sample:
        peer = Graphile(session, server.fresh())
        rate = server.singly(f"SELECT {peer.enqueue()}", count, CONNECTIONS)
        peer.finish([peer.worker()], count)
        return {"rate": rate}

    samples = session.rounds({"Jobwick": jobwick} | ({PEER: graphile} if session.peers else {}))
    what = f"Enqueue {count:,} jobs in SQL, a transaction each, on {CONNECTIONS} connections"
    session.report.compare(what, "jobs/s", samples, "rate")
    session.report.note("No worker runs while the rate of enqueuing is measured.")


def run(session: Session) -> None:
    server = Postgres(session)
    draining(session, server)
    starting(session, server)
    enqueuing(session, server)
    session.report.note(server.terms)
    if session.peers:
        session.report.note(Graphile.terms())
