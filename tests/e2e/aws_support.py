"""What the AWS tests share. They run inside `tests/rig/with-localstack`, with `$RIG_PYTHON`."""

from __future__ import annotations

import atexit
import functools
import http.client
import json
import os
import subprocess
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, Self, TypeVar
from urllib.parse import parse_qs, urlencode, urlsplit
from zipfile import ZipFile

import boto3

REPO = Path(__file__).resolve().parents[2]
JOBWICK = Path(os.environ.get("JOBWICK", REPO / "target/debug/jobwick")).resolve()
PLUGINS = REPO / "target/plugins"
if "JOBWICK_TEST_AWS" not in os.environ:
    raise SystemExit("run this inside tests/rig/with-localstack")
LOCALSTACK = os.environ["JOBWICK_TEST_AWS"]
PATIENCE = 90

T = TypeVar("T")
Json = dict[str, Any]
Reply = tuple[int, Mapping[str, str], bytes]


@functools.cache
def runner() -> Path:
    """A copy with no symbols. With them, a debug build is too large for Lambda."""
    folder = tempfile.TemporaryDirectory()
    atexit.register(folder.cleanup)
    stripped = Path(folder.name, "jobwick")
    subprocess.run(["strip", "-o", stripped, JOBWICK], check=True)
    return stripped


@functools.cache
def aws(service: str) -> Any:  # noqa: ANN401
    return boto3.client(service, endpoint_url=LOCALSTACK)


def arn(service: str, name: str) -> str:
    return f"arn:aws:{service}:us-east-1:000000000000:{name}"


def wait_for(what: str, condition: Callable[[], T | None], seconds: float = PATIENCE) -> T:
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {seconds} s for {what}")
        time.sleep(0.2)
    return found


def peek(path: str, **query: str) -> Json:
    """Asks one of LocalStack's own endpoints."""
    with closing(http.client.HTTPConnection(urlsplit(LOCALSTACK).netloc)) as localstack:
        address = f"/_aws/{path}?{urlencode(query)}"
        localstack.request("GET", address, None, {"Accept": "application/json"})
        return dict(json.load(localstack.getresponse()))


class Server(ThreadingHTTPServer):
    """A loopback server that is running once made."""

    request_queue_size = 128

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.address = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.address}"
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def reply(self, request: Handler, body: bytes) -> Reply:
        raise NotImplementedError

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    server: Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        # A job that is cut off hangs up.
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self) -> None:
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, headers, body = self.server.reply(self, sent)
        self.send_response(status)
        # The answer to a HEAD states the length of a body that it does not have.
        for name, value in {"Content-Length": str(len(body)), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_DELETE = do_HEAD = do_POST = do_PUT = do_GET

    def log_message(self, format: str, *args: object) -> None:
        """Keeps a line per request out of the test's output."""


class Site(Server):
    """What jobs call and alerts reach. `status` decides the answer to a visit, and may block.

    A visit is a GET, or a POST under /api/, which answers with the id of what it has made.
    """

    def __init__(self) -> None:
        self.visits: list[str] = []
        self.alerts: list[Json] = []
        self.posts: list[Json] = []
        self.status: Callable[[str], int] = lambda _: 200
        super().__init__()

    def ping(self, name: str) -> Json:
        return {"ping": f"{self.url}/{name}"}

    def reply(self, request: Handler, body: bytes) -> Reply:
        name = request.path[1:]
        if name.startswith("api/"):
            self.visits.append(name)
            self.posts.append(json.loads(body))
            return self.status(name), {}, json.dumps({"id": f"{name}/1"}).encode()
        if request.command == "POST":
            (self.alerts if name.startswith("alerts") else self.posts).append(json.loads(body))
            return 200, {}, b""
        self.visits.append(name)
        return self.status(name), {}, name.encode()


@dataclass
class Call:
    service: str
    operation: str
    """The JSON protocols' name for it; for the others, the path."""
    body: bytes
    answer: bytes = b"{}"
    method: str = "POST"

    @property
    def input(self) -> Json:
        return dict(json.loads(self.body))

    def writes(self) -> list[tuple[str, Json]]:
        """The items that a DynamoDB call writes or checks, each with its single-item operation."""
        if self.operation == "TransactWriteItems":
            parts = self.input["TransactItems"]
            return [(f"{kind}Item", item) for part in parts for kind, item in part.items()]
        single = self.operation in ("PutItem", "UpdateItem", "DeleteItem")
        return [(self.operation, self.input)] if single else []


class Recorder(Server):
    """Passes calls on to LocalStack, and keeps them."""

    def __init__(self) -> None:
        self.calls: list[Call] = []
        super().__init__()

    def reply(self, request: Handler, body: bytes) -> Reply:
        # A presigned request has its credential in the query.
        query = parse_qs(urlsplit(request.path).query)
        credential = request.headers["Authorization"] or query["X-Amz-Credential"][0]
        service = credential.split("/")[3]
        target = request.headers.get("X-Amz-Target")
        operation = target.rpartition(".")[2] if target else request.path
        call = Call(service, operation, body, method=request.command)
        headers = {name: value for name, value in request.headers.items() if name != "host"}
        with closing(http.client.HTTPConnection(urlsplit(LOCALSTACK).netloc)) as upstream:
            upstream.request(request.command, request.path, body, headers)
            response = upstream.getresponse()
            call.answer = response.read()
        self.calls.append(call)
        passed_on = ("x-", "content-type", "content-range", "etag", "last-modified")
        kept = {k: v for k, v in response.getheaders() if k.lower().startswith(passed_on)}
        if request.command == "HEAD":
            kept["Content-Length"] = response.getheader("Content-Length", "0")
        return response.status, kept, call.answer

    def sent(self) -> list[tuple[Json, int]]:
        """Each message that was sent to a queue, with its delay in seconds."""
        return [
            (json.loads(entry["MessageBody"]), entry.get("DelaySeconds", 0))
            for call in self.calls
            if call.operation == "SendMessageBatch"
            for entry in call.input["Entries"]
        ]


class Project:
    """A folder with a config, and the command line that works on it."""

    def __init__(self, folder: Path, config: str, **environment: str) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "jobwick.toml").write_text(config.replace("PLUGINS", str(PLUGINS)))
        self.folder, self.environment = folder, environment
        self.zip = folder / "dist/jobwick.zip"

    def attempt(self, *arguments: str, **environment: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [runner(), *arguments],
            cwd=self.folder,
            env={**os.environ, **self.environment, **environment},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=300,
        )

    def run(self, *arguments: str, **environment: str) -> str:
        done = self.attempt(*arguments, **environment)
        if done.returncode:
            raise AssertionError(f"jobwick {' '.join(arguments)}:\n{done.stdout}{done.stderr}")
        return done.stdout

    def json(self, *arguments: str) -> list[Json]:
        return [json.loads(line) for line in self.run("--json", *arguments).splitlines()]

    def unpacked_bundle(self) -> Path:
        self.run("bundle")
        root = self.folder / "task"
        with ZipFile(self.zip) as bundle:
            for member in bundle.infolist():
                Path(bundle.extract(member, root)).chmod(member.external_attr >> 16 & 0o777)
        return root


class Queue:
    def __init__(self, name: str) -> None:
        self.name = name
        self.url: str = aws("sqs").get_queue_url(QueueName=name)["QueueUrl"]

    def send_text(self, body: str, group: str | None = None) -> str:
        extra = {"MessageGroupId": group} if group else {}
        if self.name.endswith(".fifo"):
            extra["MessageDeduplicationId"] = uuid.uuid4().hex
        sent = aws("sqs").send_message(QueueUrl=self.url, MessageBody=body, **extra)
        return str(sent["MessageId"])

    def send(self, job: str, payload: object, group: str | None = None) -> str:
        return self.send_text(json.dumps({"job": job, "payload": payload}), group)

    def receive(self, most: int = 10, visibility: int = 600) -> list[Json]:
        """By default, a message stays hidden for longer than any test waits."""
        answer = aws("sqs").receive_message(
            QueueUrl=self.url,
            MaxNumberOfMessages=most,
            VisibilityTimeout=visibility,
            AttributeNames=["All"],
        )
        return list(answer.get("Messages", []))

    def bodies(self) -> list[str]:
        """Hidden and delayed messages too, by a LocalStack call that counts as no receive."""
        answer = peek("sqs/messages", QueueUrl=self.url, ShowInvisible="true", ShowDelayed="true")
        found = (answer["ReceiveMessageResponse"]["ReceiveMessageResult"] or {}).get("Message", [])
        return [message["Body"] for message in (found if isinstance(found, list) else [found])]

    def jobs(self) -> list[Json]:
        return [json.loads(body) for body in self.bodies()]


class Function(Server):
    """One instance of an unpacked bundle, behind a stand-in for Lambda's Runtime API."""

    def __init__(self, root: Path, log: Path, memory: int, environment: Mapping[str, str]) -> None:
        self.events: SimpleQueue[tuple[Json, float]] = SimpleQueue()
        self.answers: SimpleQueue[tuple[str, bytes, float]] = SimpleQueue()
        self.log, self.deadline = log, 0.0
        super().__init__()
        with log.open("ab") as output:
            self.process = subprocess.Popen(
                [root / "bootstrap"],
                cwd=root,
                env={
                    **{k: v for k, v in os.environ.items() if k.startswith("AWS_")},
                    "AWS_LAMBDA_RUNTIME_API": self.address,
                    "AWS_LAMBDA_FUNCTION_NAME": "jobwick",
                    "AWS_LAMBDA_FUNCTION_VERSION": "$LATEST",
                    "AWS_LAMBDA_FUNCTION_MEMORY_SIZE": str(memory),
                    "LAMBDA_TASK_ROOT": str(root),
                    "JOBWICK_LOG_FORMAT": "json",
                    **environment,
                },
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        threading.Thread(target=self.report_exit, daemon=True).start()

    def report_exit(self) -> None:
        self.answers.put(("exit", f"status {self.process.wait()}".encode(), 0))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()
        self.events.put(({}, 0))
        super().__exit__()

    def reply(self, request: Handler, body: bytes) -> Reply:
        if request.command == "POST":
            self.answers.put((request.path.rpartition("/")[2], body, time.time()))
            return 202, {}, b""
        event, seconds = self.events.get()
        self.deadline = time.time() + seconds
        headers = {
            "Lambda-Runtime-Aws-Request-Id": str(uuid.uuid4()),
            "Lambda-Runtime-Deadline-Ms": str(int(self.deadline * 1000)),
            "Lambda-Runtime-Invoked-Function-Arn": arn("lambda", "function:jobwick"),
        }
        return 200, headers, json.dumps(event).encode()

    def invoke(self, event: Json, seconds: float = 60) -> Json:
        """Fails on a crash, a function error or a late answer."""
        self.events.put((event, seconds))
        try:
            kind, body, when = self.answers.get(timeout=seconds + PATIENCE)
        except Empty:
            kind, body, when = "no answer", b"", 0
        if kind != "response":
            raise AssertionError(f"{kind}: {body.decode()}\n{self.log.read_text()}")
        if when > self.deadline:
            raise AssertionError(f"the answer came {when - self.deadline:.2f} s past the deadline")
        return dict(json.loads(body))

    def tick(self) -> None:
        self.invoke({"jobwick": "tick"})

    def deliver(self, queue: Queue, messages: list[Json], seconds: float = 60) -> list[str]:
        """Does what a mapping does, and returns the ids that the function reported as failed."""
        records = [
            {
                "messageId": message["MessageId"],
                "receiptHandle": message["ReceiptHandle"],
                "body": message["Body"],
                "attributes": message["Attributes"],
                "messageAttributes": {},
                "md5OfBody": message["MD5OfBody"],
                "eventSource": "aws:sqs",
                "eventSourceARN": arn("sqs", queue.name),
                "awsRegion": "us-east-1",
            }
            for message in messages
        ]
        answer = self.invoke({"Records": records}, seconds)
        failed = [failure["itemIdentifier"] for failure in answer["batchItemFailures"]]
        done = [
            {"Id": message["MessageId"], "ReceiptHandle": message["ReceiptHandle"]}
            for message in messages
            if message["MessageId"] not in failed
        ]
        if len(done) + len(failed) != len(messages):
            raise AssertionError(f"the answer names a message twice, or a strange one: {answer}")
        if done:
            aws("sqs").delete_message_batch(QueueUrl=queue.url, Entries=done)
        return failed

    def work_until(self, queue: Queue, what: str, condition: Callable[[], T | None]) -> T:
        def after_what_is_due() -> T | None:
            while messages := queue.receive():
                self.deliver(queue, messages)
            return condition()

        return wait_for(what, after_what_is_due)

    def drain(self, queue: Queue) -> None:
        self.work_until(queue, f"{queue.name} to be empty", lambda: not queue.bodies())
