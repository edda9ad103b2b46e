"""The Redis backend beside BullMQ, on one server that syncs its writes."""

from harness.databases import Redis
from harness.peers import BullMQ, BullMQKeeping
from harness.project import ServerProject, payloads
from harness.servers import Origin
from harness.session import Sample, Session

from benchmarks import drain, latency


def draining(session: Session, server: Redis, history: bool) -> None:
    count = session.size(200_000, 200)
    jobs = payloads(session, count)

    def jobwick() -> Sample:
        project = ServerProject(session, server.fresh(), history=history)
        project.send(jobs, count)
        server.settle()
        return drain.by_jobwick(project, count, history)

    def bullmq() -> Sample:
        peer = (BullMQKeeping if history else BullMQ)(session, server.fresh())
        peer.fill(count)
        server.settle()
        return drain.by_peer(peer, count, drain.PROCESSES[BullMQ])

    peer = drain.KEEPING if history else "BullMQ"
    samples = session.rounds({"Jobwick": jobwick} | ({peer: bullmq} if session.peers else {}))
    what = f"{count:,} no-op jobs, {'with history' if history else '`history = false`'}"
    session.report.compare(what, "jobs/s", samples, "rate", "at least 3")


def starting(session: Session, server: Redis) -> None:
    def jobwick() -> Sample:
        origin = Origin(session)
        project = ServerProject(session, server.fresh(), http=[origin.url])
        return latency.by_jobwick(session, origin, project, project.start("work").ready())

    def bullmq() -> Sample:
        peer = BullMQ(session, server.fresh())
        return latency.by_bullmq(session, Origin(session), peer, peer.worker().ready())

    samples = session.rounds({"Jobwick": jobwick} | ({"BullMQ": bullmq} if session.peers else {}))
    for rank in ("p50", "p99"):
        session.report.compare(f"Send to start, {rank}", "ms", samples, rank)


def run(session: Session) -> None:
    server = Redis(session, synced=True)
    draining(session, server, history=False)
    draining(session, server, history=True)
    starting(session, server)

    report = session.report
    report.note("One Jobwick worker is timed from its start to its exit.")
    report.notes += [latency.terms(session), server.terms]
    if session.peers:
        report.note(
            "BullMQ is timed only from its first job to its last. Worker processes: "
            f"{drain.PROCESSES[BullMQ]} with 100 slots."
        )
        report.note(BullMQ.terms())
