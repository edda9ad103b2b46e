"""A site, a database, and new plugins with their tools in place."""

import atexit
import json
import os
import re
import signal
import socket
import subprocess
import tempfile
import threading
import time
from contextlib import suppress
from decimal import Decimal
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, ClassVar
from urllib.parse import parse_qsl

ROOT = Path(__file__).resolve().parents[3]
FIXTURES = ROOT / "tests/e2e/languages"
JOBWICK = Path(os.environ.get("JOBWICK", ROOT / "target/debug/jobwick")).absolute()
SCRATCH = tempfile.TemporaryDirectory(prefix="jobwick-languages-")
BULK_ROWS = 20_000
PROBES = """order echo facts logs chance gamble end web busy bulk ledger letter notes steps report
    later chain fan-out fan-on fan-in native cells waits texts hand-on"""
# For each type: a cell, and its value or "ambiguous" or "refused". The Rust tests read it too.
CELLS = json.loads((ROOT / "tests/cells.json").read_bytes(), parse_float=Decimal)

Json = dict[str, Any]


class Site(BaseHTTPRequestHandler):
    url: ClassVar[str]
    counted: ClassVar[int] = 0
    reports: ClassVar[list[Any]] = []

    def answer(self) -> None:
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        status, headers = 200, {}
        path, _, query = self.path.partition("?")
        asked = dict(parse_qsl(query))
        match path:
            case "/echo":
                seen = [self.command, self.path, self.headers["content-type"]]
                body = json.dumps([*seen, self.headers["x-note"], body.decode()]).encode()
            case "/count":
                Site.counted += 1
                body = str(Site.counted).encode()
            case "/report" | "/receipts":
                Site.reports.append(json.loads(body, parse_float=Decimal))
            case "/moved":
                status, headers = 302, {"location": "/mirror"}
            case "/busy":
                status, headers = 429, {"retry-after": "18000"}
            case "/refuse":
                status, headers = 503, asked
            case "/bytes":
                body = bytes.fromhex(asked.pop("hex", ""))
                headers = asked
            case "/slow":
                time.sleep(2)
            case "/bulk":
                rows = [{"id": 2**60 + n, "name": "é😀" * 10} for n in range(BULK_ROWS)]
                body = json.dumps(rows, ensure_ascii=False).encode()
        with suppress(ConnectionError):
            # `send_response` would add a Date header, which a test may want to choose or omit.
            self.send_response_only(status)
            for name, value in {**headers, "content-length": str(len(body))}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    do_GET = do_POST = do_PUT = answer

    def log_message(self, format: str, *arguments: object) -> None:
        """The tests' own output is enough."""


@cache
def start_site() -> None:
    server = ThreadingHTTPServer(("127.0.0.1", 0), Site)
    Site.url = f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, daemon=True).start()
    atexit.register(server.server_close)
    atexit.register(server.shutdown)


@cache
def postgres() -> str:
    """Starts a server, and returns its URL."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    folder = Path(tempfile.mkdtemp(dir=SCRATCH.name))
    with (folder / "log").open("w") as log:
        command = [f"{ROOT}/tests/rig/server", "postgres", str(folder), str(port)]
        server = subprocess.Popen(command, stdout=log, stderr=log)
    atexit.register(server.wait)
    atexit.register(server.send_signal, signal.SIGINT)
    deadline = time.monotonic() + 180
    while "ready to accept connections" not in (said := (folder / "log").read_text()):
        if server.poll() is not None or time.monotonic() > deadline:
            raise AssertionError(f"PostgreSQL did not start:\n{said}")
        time.sleep(0.1)
    return f"postgres://postgres@127.0.0.1:{port}/postgres"


@cache
def tools(language: str) -> Path:
    return Path(subprocess.check_output([FIXTURES / "install", language], text=True).strip())


def execute(
    folder: Path, *command: str | Path, check: bool = True, **env: str
) -> subprocess.CompletedProcess[str]:
    done = subprocess.run(
        command, cwd=folder, env=os.environ | env, capture_output=True, text=True, timeout=600
    )
    if check and done.returncode != 0:
        raise AssertionError(f"{command} failed:\n{done.stdout}{done.stderr}")
    return done


def scaffold(language: str, name: str) -> Path:
    """A new plugin's folder, in a project of its own, with the tools in place."""
    project = Path(tempfile.mkdtemp(dir=SCRATCH.name))
    (project / "jobwick.toml").touch()
    execute(project, JOBWICK, "new", name, "--lang", language)
    folder = project / "plugins" / name
    if language == "js":
        (folder / "node_modules").mkdir()
        for package in (tools("js") / "node_modules").iterdir():
            target = folder / "jobwick-sdk" if package.name == "jobwick" else package
            (folder / "node_modules" / package.name).symlink_to(target)
    return folder


def build(folder: Path, *, check: bool = True) -> subprocess.CompletedProcess[str]:
    env = {}
    if (folder / "app.py").exists():
        venv = folder / ".venv" if (folder / ".venv").exists() else tools("python")
        env = {"PATH": f"{tools('python')}/bin:{os.environ['PATH']}", "VIRTUAL_ENV": str(venv)}
    built = execute(folder.parents[1], JOBWICK, "build", check=check, **env)
    assert "cannot link" not in built.stderr, built.stderr
    return built


def example(page: str, syntax: str) -> str:
    """The page's first block of code in this syntax."""
    blocks = re.findall(rf"```{syntax}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    return str(blocks[0])
