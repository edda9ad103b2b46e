"""Drains SQS on an emulator, and counts what AWS would charge for."""

import signal
from functools import partial

from harness.dynamodb import Meter
from harness.peers import NODE, SCRIPTS, npm_version
from harness.process import PATIENCE, Process, expect
from harness.project import Project, localstack, payloads
from harness.servers import get_json
from harness.session import Sample, Session

SLOTS = 50


class Stage:
    """A fresh fauxqs, LocalStack's DynamoDB behind a meter, and a project on both."""

    def __init__(self, session: Session) -> None:
        self.emulator = session.start(NODE, SCRIPTS / "fauxqs.js")
        self.sqs, self.dynamodb = self.emulator.address(), Meter(session, localstack())
        self.endpoints = {
            "AWS_ENDPOINT_URL": self.sqs,
            "AWS_ENDPOINT_URL_DYNAMODB": self.dynamodb.url,
        }
        self.project = Project(session, aws=self.endpoints)
        self.project.run("provision")

    def watch(self, worker: Process, count: int) -> Sample:
        def read() -> Sample:
            return dict(get_json(f"{self.sqs}/_meter/read"))

        before = self.emulator.cpu_seconds()
        worker.until("deleting every message", lambda: read()["deleted"] >= count, PATIENCE)
        meter = read()
        expect("messages deleted", meter["deleted"], count)
        seconds = (meter["last_ns"] - meter["first_ns"]) / 1e9
        return {
            "rate": count / seconds,
            "cpu": worker.cpu_seconds() / count * 1e6,
            "emulator": (self.emulator.cpu_seconds() - before) / seconds * 100,
            "sqs": meter["calls"] / count,
            "dynamodb": self.dynamodb.calls(meter["first_ns"], meter["last_ns"]) / count,
        }


def draining(session: Session, count: int, delay_ms: int) -> None:
    jobs = payloads(session, count)

    def filled() -> Stage:
        stage = Stage(session)
        stage.project.send(jobs, count)
        get_json(f"{stage.sqs}/_meter/start/{delay_ms}")
        return stage

    def jobwick() -> Sample:
        stage = filled()
        worker = stage.project.start("work", "--concurrency", SLOTS)
        sample = stage.watch(worker, count)
        # The second signal spares the wait for its long polls.
        worker.send(signal.SIGINT)
        worker.stop()
        stage.project.check(count)
        return sample

    def consumer() -> Sample:
        stage = filled()
        queue = f"{stage.sqs}/000000000000/{stage.project.name}-default"
        script = SCRIPTS / "sqs-consumer.js"
        worker = session.start(NODE, script, queue, SLOTS // 10, env=stage.endpoints)
        sample = stage.watch(worker, count)
        expect("messages that sqs-consumer handled", worker.stop().lines()[-1]["ran"], count)
        del sample["dynamodb"]
        return sample

    peers = {"sqs-consumer": consumer} if session.peers else {}
    samples = session.rounds({"Jobwick": jobwick} | peers)
    case = f"{delay_ms} ms added to each call" if delay_ms else "No delay"

    def compare(measure: str, unit: str, figure: str, target: str = "") -> None:
        session.report.compare(f"{case}: {measure}", unit, samples, figure, target)

    compare(f"{count:,} no-op jobs", "jobs/s", "rate", "at least 2, or the emulator's ceiling")
    compare("the worker's CPU time for a job", "µs", "cpu", "at most 0.5, if at the ceiling")
    compare("the emulator's use of a core", "%", "emulator")
    compare("SQS calls for a job", "", "sqs", "at most 0.22 calls")
    compare("DynamoDB calls for a job", "", "dynamodb", "none of its own")


def batch_member(session: Session, count: int) -> Sample:
    stage = Stage(session)
    stage.project.send(payloads(session, count), count, "--batch", "members")
    sending = stage.dynamodb.units()
    stage.project.drain("--concurrency", SLOTS)
    total = stage.dynamodb.units()
    stage.project.check_batch("members", count)
    return {"sending": sending / count, "total": total / count}


def run(session: Session) -> None:
    draining(session, session.size(40_000, 300), 0)
    draining(session, session.size(15_000, 300), 10)
    members = session.size(2000, 100)
    units = session.rounds({"a batch": partial(batch_member, session, members)}, 1)["a batch"]

    report = session.report
    report.figure(f"Write units for each of {members:,} batch members", "", units["total"])
    report.figure("Of those, to send it", "", units["sending"])
    report.note(
        f"The emulator is fauxqs {npm_version('fauxqs')}, which has one thread. Rates and calls "
        "run from the first receive to the last delete, so they leave out the send and include "
        f"the worker's periodic chores. A worker has {SLOTS} slots, and its CPU time includes its "
        "start. Write units are worked out from the requests: one for each KiB of an item, doubled "
        "in a transaction. An update or a delete is sized by its request, not by the stored item."
    )
    if session.peers:
        report.note(
            f"sqs-consumer {npm_version('sqs-consumer')} runs {SLOTS // 10} consumers in one "
            "process, each with batches of 10. It leaves retries and dead letters to SQS, and has "
            "no sandbox, no store and, by default, no heartbeat."
        )
