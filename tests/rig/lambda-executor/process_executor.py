"""A LocalStack Lambda executor that runs `bootstrap` as a host process, behind a small Runtime API.

It enforces the timeout, but has no isolation, memory limit, freezing or extensions. A function's
output is appended to `$RIG_LOGS/<function name>.log`. LocalStack finds the executor through the
dist-info folder beside this file, given `LAMBDA_RUNTIME_EXECUTOR=process`.
"""

from __future__ import annotations

import json
import os
import subprocess
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from queue import Empty, SimpleQueue

from localstack.services.lambda_.invocation.lambda_models import FunctionVersion, InvocationResult
from localstack.services.lambda_.invocation.plugins import RuntimeExecutorPlugin
from localstack.services.lambda_.invocation.runtime_executor import RuntimeExecutor

LOOPBACK = "127.0.0.1"


@dataclass(frozen=True)
class Invocation:
    headers: Mapping[str, str]
    event: bytes


@dataclass(frozen=True)
class Answer:
    body: bytes
    failed: bool

    @staticmethod
    def error(kind: str, message: str) -> Answer:
        return Answer(json.dumps({"errorType": kind, "errorMessage": message}).encode(), True)


class RuntimeApi(ThreadingHTTPServer):
    """Hands invocations to one process and collects its answers. `None` ends a waiting poll."""

    def __init__(self) -> None:
        super().__init__((LOOPBACK, 0), Handler)
        self.invocations: SimpleQueue[Invocation | None] = SimpleQueue()
        self.answers: SimpleQueue[Answer] = SimpleQueue()


class Handler(BaseHTTPRequestHandler):
    server: RuntimeApi
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        if invocation := self.server.invocations.get():
            self.reply(200, invocation.headers, invocation.event)
        else:
            self.close_connection = True

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.answers.put(Answer(body, failed=self.path.endswith("/error")))
        self.reply(202, {}, b"")

    def reply(self, status: int, headers: Mapping[str, str], body: bytes) -> None:
        self.send_response(status)
        for name, value in {**headers, "Content-Length": str(len(body))}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        """Keeps a line per request out of LocalStack's log."""


class Instance:
    """One `bootstrap` process and its Runtime API. After a crash or a timeout it is not reused."""

    def __init__(self, root: Path, environment: Mapping[str, str], log: Path) -> None:
        self.api = RuntimeApi()
        with log.open("ab") as output:
            self.process = subprocess.Popen(
                [root / "bootstrap"],
                cwd=root,
                env={
                    **environment,
                    "AWS_EC2_METADATA_DISABLED": "true",
                    "AWS_LAMBDA_RUNTIME_API": f"{LOOPBACK}:{self.api.server_port}",
                    "LAMBDA_TASK_ROOT": str(root),
                },
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        threading.Thread(target=self.api.serve_forever, args=(0.05,), daemon=True).start()
        threading.Thread(target=self.report_exit, daemon=True).start()

    def report_exit(self) -> None:
        message = f"Runtime exited with status {self.process.wait()}"
        self.api.answers.put(Answer.error("Runtime.ExitError", message))

    def is_running(self) -> bool:
        return self.process.returncode is None

    def invoke(self, request_id: str, function_arn: str, event: bytes, timeout: int) -> Answer:
        headers = {
            "Lambda-Runtime-Aws-Request-Id": request_id,
            "Lambda-Runtime-Deadline-Ms": str(int((time.time() + timeout) * 1000)),
            "Lambda-Runtime-Invoked-Function-Arn": function_arn,
        }
        self.api.invocations.put(Invocation(headers, event))
        try:
            return self.api.answers.get(timeout=timeout)
        except Empty:
            self.stop()
            return Answer.error("Sandbox.Timedout", f"Task timed out after {timeout}.00 seconds")

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()
        self.api.invocations.put(None)
        self.api.shutdown()
        self.api.server_close()


class ProcessExecutor(RuntimeExecutor):  # type: ignore[misc]  # LocalStack ships no types
    """LocalStack makes one of these for each concurrent invocation of a function."""

    instance: Instance | None = None

    def start(self, env_vars: Mapping[str, object]) -> None:
        # Nothing here plays the X-Ray daemon.
        self.environment = {k: str(v) for k, v in env_vars.items() if "XRAY" not in k}
        self.running_instance()

    def running_instance(self) -> Instance:
        if self.instance is None or not self.instance.is_running():
            self.stop()
            function = self.function_version
            self.instance = Instance(
                function.config.code.get_unzipped_code_location(),
                self.environment,
                Path(os.environ["RIG_LOGS"], f"{function.id.function_name}.log"),
            )
        return self.instance

    def stop(self) -> None:
        instance, self.instance = self.instance, None
        if instance:
            instance.stop()

    def invoke(self, payload: Mapping[str, str]) -> InvocationResult:
        answer = self.running_instance().invoke(
            payload["invoke-id"],
            payload["invoked-function-arn"],
            payload["payload"].encode(),
            self.function_version.config.timeout,
        )
        return InvocationResult(payload["invoke-id"], answer.body, answer.failed, "")

    def get_address(self) -> str:
        return LOOPBACK

    def get_endpoint_from_executor(self) -> str:
        return LOOPBACK

    def get_runtime_endpoint(self) -> str:
        return ""

    def get_logs(self) -> str:
        return ""

    @classmethod
    def prepare_version(cls, function_version: FunctionVersion) -> None:
        function_version.config.code.prepare_for_execution()

    @classmethod
    def cleanup_version(cls, function_version: FunctionVersion) -> None:
        """The unpacked code goes with the run's state folder."""


class Plugin(RuntimeExecutorPlugin):  # type: ignore[misc]
    name = "process"

    def load(self, *args: object, **kwargs: object) -> type[ProcessExecutor]:
        return ProcessExecutor
