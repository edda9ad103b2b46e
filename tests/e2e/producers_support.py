"""What `producers` and `servers` share. It needs nothing but the standard library."""

from __future__ import annotations

import json
import os
import re
import subprocess
import textwrap
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

REPO = Path(__file__).resolve().parents[2]
PATIENCE = 90


def examples(page: str, language: str) -> list[str]:
    text = (REPO / "docs" / page).read_text()
    blocks = re.findall(rf"^ *```{language}\n(.*?)^ *```$", text, re.MULTILINE | re.DOTALL)
    assert blocks, f"{page} has no {language} example"
    return [textwrap.dedent(block) for block in blocks]


def output(*command: str | Path, cwd: str | None = None, **environment: str) -> str:
    return subprocess.check_output(
        command, cwd=cwd, env={**os.environ, **environment}, text=True, timeout=PATIENCE
    )


class Sink(ThreadingHTTPServer):
    """Every job posts its payload here, under its type's name. It is running once made."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Post)
        self.jobs: list[tuple[str, Any]] = []
        self.alerts: list[dict[str, Any]] = []
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def settings(self, job: str) -> str:
        """The keys that make a job type of `probe.wasm` post here."""
        url = self.url
        return f"handler = 'post'\nattempts = 1\nhttp = ['{url}']\nvars.sink = '{url}/{job}'\n"

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()


class Post(BaseHTTPRequestHandler):
    server: Sink

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path == "/alerts":
            self.server.alerts.append(body)
        else:
            self.server.jobs.append((self.path[1:], body))
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, format: str, *args: object) -> None:
        """Keeps a line per request out of the test's output."""
