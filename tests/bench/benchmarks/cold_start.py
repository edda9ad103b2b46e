"""Starts a Lambda function against a stand-in for the Runtime API, and times its first answer."""

import json
import threading
import time
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from harness import scripted
from harness.peers import NODE, SCRIPTS
from harness.process import Process, expect
from harness.project import Project
from harness.servers import Message, serve
from harness.session import Sample, Session

ACCOUNT = "us-east-1:000000000000"
EMPTY = "an empty `lambda_runtime` function"
NODE_SDK = "Node with the AWS SDK"


class Lambda:
    """Hands out one SQS event. It also plays a DynamoDB table that is empty and takes any write."""

    def __init__(self, session: Session, queue: str = "", job: str = "") -> None:
        self.queue, self.job, self.invoked = queue, job, False
        self.answered, self.closed = threading.Event(), threading.Event()
        self.when, self.path, self.answer = 0.0, "", b""
        self.url = serve(session, self.handle)
        session.cleanup.callback(self.closed.set)

    def event(self) -> Message:
        now = int(time.time() * 1000)
        record = {
            "messageId": "1",
            "receiptHandle": "1",
            "body": json.dumps({"job": self.job, "payload": {}}),
            "attributes": {"ApproximateReceiveCount": "1", "SentTimestamp": str(now)},
            "messageAttributes": {},
            "eventSource": "aws:sqs",
            "eventSourceARN": f"arn:aws:sqs:{ACCOUNT}:{self.queue}",
        }
        headers = {
            "content-type": "application/json",
            "lambda-runtime-aws-request-id": "1",
            "lambda-runtime-deadline-ms": str(now + 60_000),
            "lambda-runtime-invoked-function-arn": f"arn:aws:lambda:{ACCOUNT}:function:bench",
        }
        return Message(json.dumps({"Records": [record]}).encode(), headers)

    def handle(self, path: str, request: Message) -> Message | None:
        if "x-amz-target" in request.headers:
            return Message(b'{"Items": []}', {"content-type": "application/x-amz-json-1.0"})
        if not path.endswith("/next"):
            self.when, self.path, self.answer = time.monotonic(), path, request.body
            self.answered.set()
            return Message(b"", status=202)
        if self.invoked:
            self.closed.wait()
            return None
        self.invoked = True
        return self.event()

    def invoke(self, session: Session, task: Path, *command: object) -> Process:
        env = {
            "AWS_ENDPOINT_URL": self.url,
            "AWS_LAMBDA_RUNTIME_API": self.url.removeprefix("http://"),
            "AWS_LAMBDA_FUNCTION_NAME": "bench",
            "AWS_LAMBDA_FUNCTION_MEMORY_SIZE": "256",
            "AWS_LAMBDA_FUNCTION_VERSION": "$LATEST",
            "AWS_LAMBDA_LOG_GROUP_NAME": "bench",
            "AWS_LAMBDA_LOG_STREAM_NAME": "bench",
            "LAMBDA_TASK_ROOT": str(task),
        }
        function = session.start(*command, env=env)
        function.until("answering", self.answered.is_set)
        if not self.path.endswith("/1/response"):
            raise function.failure(f"reported an error: {self.answer.decode()}")
        return function

    def sample(self, function: Process) -> Sample:
        return {"ms": (self.when - function.started) * 1000, "peak": function.peak_mb()}


def bundled(session: Session, plugin: str, **settings: object) -> Callable[[], Sample]:
    """Bundles a project, and returns what starts it and runs one job."""
    # Bundling calls no endpoint, but it gets one of ours all the same.
    project = Project(session, plugin, {"AWS_ENDPOINT_URL": Lambda(session).url}, "", **settings)
    task = project.folder / "task"
    # A release build has no symbols. With them, a debug build is too large for Lambda.
    binary = session.path("jobwick")
    session.run("strip", "-o", binary, session.jobwick)
    project.run("bundle", "--binary", binary, "--out", project.folder / "bundle.zip")
    with zipfile.ZipFile(project.folder / "bundle.zip") as bundle:
        bundle.extractall(task)
    (task / "bootstrap").chmod(0o755)

    def start() -> Sample:
        api = Lambda(session, f"{project.name}-default", project.job)
        function = api.invoke(session, task, task / "bootstrap")
        expect("the answer", json.loads(api.answer), {"batchItemFailures": []})
        log = function.stdout.read_text() + function.stderr.read_text()
        if "succeeded in" not in log or "compiling" in log:
            raise function.failure("did not run the job from precompiled code")
        return api.sample(function)

    return start


def run(session: Session) -> None:
    def other(*command: object) -> Sample:
        api = Lambda(session)
        return api.sample(api.invoke(session, session.folder, *command))

    contenders: dict[str, Callable[[], Sample]] = {"Jobwick": bundled(session, "drill")}
    contenders[EMPTY] = partial(other, session.bench, "lambda")
    if session.peers:
        contenders[NODE_SDK] = partial(other, NODE, SCRIPTS / "lambda.cjs")
    for language in scripted.languages(session):
        plugin = scripted.build(session, language).plugin
        contenders[language] = bundled(session, plugin, handler="idle")
    samples = session.rounds(contenders, 15)
    by_language = {language: samples.pop(language) for language in scripted.languages(session)}

    report, ours = session.report, samples["Jobwick"]
    report.compare("Process start to first answer", "ms", samples, "ms", {NODE_SDK: "at most 0.33"})
    added = [a - b for a, b in zip(ours["ms"], samples[EMPTY]["ms"], strict=True)]
    report.figure("Time over the empty function", "ms", added, "at most 30 ms")
    report.compare("Peak memory", "MB", samples, "peak")
    for language, figures in by_language.items():
        beside = {language: figures} | {n: samples[n] for n in samples.keys() & {NODE_SDK}}
        report.compare(f"The first answer, in {language}", "ms", beside, "ms")
        report.figure(f"Peak memory, in {language}", "MB", figures["peak"])
    report.note(
        "The unpacked bundle runs one no-op job, and makes its DynamoDB calls to a stand-in that "
        "answers at once, without TLS. Files are in the page cache. Lambda's own download and "
        "start of a machine are not included. The empty function only answers."
    )
    if session.peers:
        report.note(
            "Node 22 loads one minified file, creates an SQS client and parses the record. "
            "It makes no AWS call and has no sandbox."
        )
