"""The service that every job of the soak calls. It knows what really ran, whatever Jobwick says."""

import threading
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from soak_network import LEDGER


@dataclass
class Visit:
    address: str
    time: float
    status: int


@dataclass
class Trap:
    """Keeps the next new job of `kinds` that runs at `address` from ending, until `release`."""

    address: str
    kinds: tuple[str, ...]
    key: str = ""
    release: threading.Event = field(default_factory=threading.Event)


class Ledger(ThreadingHTTPServer):
    """A job calls /KIND/NUMBER, which is its key. With ?flaky, its first call gets a 500."""

    request_queue_size = 128

    def __init__(self) -> None:
        super().__init__((LEDGER, 0), Handler, bind_and_activate=False)
        # The usual way to bind looks the address up in the DNS.
        self.socket.bind((LEDGER, 0))
        self.server_activate()
        self.url = f"http://{LEDGER}:{self.socket.getsockname()[1]}"
        self.lock = threading.Lock()
        self.visits: defaultdict[str, list[Visit]] = defaultdict(list)
        self.last_seen: defaultdict[str, float] = defaultdict(float)
        self.trap: Trap | None = None
        self.limited = self.most_limited = 0
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def visit(self, address: str, path: str) -> int:
        key, _, query = path[1:].partition("?")
        kind = key.partition("/")[0]
        with self.lock:
            is_new, trap = not self.visits[key], self.trap
            status = 500 if is_new and query == "flaky" else 200
            self.last_seen[address] = time.monotonic()
            self.visits[key].append(Visit(address, time.monotonic(), status))
            if trap and is_new and not query and trap.address == address and kind in trap.kinds:
                trap.key, self.trap = key, None
            self.limited += kind == "limited"
            self.most_limited = max(self.most_limited, self.limited)
        if trap and trap.key == key and is_new:
            trap.release.wait()
        # Long enough for most faults to meet running jobs, and for the limit to be reached.
        time.sleep(0.2 if kind == "limited" else 0.05)
        with self.lock:
            self.limited -= kind == "limited"
        return status


class Handler(BaseHTTPRequestHandler):
    server: Ledger

    def do_GET(self) -> None:
        status = self.server.visit(self.client_address[0], self.path)
        with suppress(OSError):
            self.send_response_only(status)
            self.send_header("Content-Length", "0")
            self.end_headers()

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()
