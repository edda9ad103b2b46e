"""The web server that jobs call. It prints its address, and notes when each request arrives.

It parses no more than the request line, so that it leaves the cores to what is measured.
`/_count` and `/_hits` report the requests, and `/_release` ends `--hold`.
"""

import argparse
import asyncio
import json
import select
import selectors
import time
from pathlib import Path
from typing import cast
from urllib.parse import unquote


class Selector(selectors.EpollSelector):
    """epoll rounds a timeout up to a millisecond, which would add to the delay."""

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if timeout:
            select.select([self], [], [], timeout)
            timeout = 0
        return super().select(timeout)


def response(body: bytes, status: bytes = b"200 OK") -> bytes:
    return b"HTTP/1.1 %s\r\ncontent-length: %d\r\n\r\n%s" % (status, len(body), body)


class Site:
    def __init__(self, options: argparse.Namespace) -> None:
        self.delay: float = options.delay_ms / 1000
        self.holding: bool = options.hold
        self.root: Path | None = options.root
        self.pages = set(options.pages.read_text().splitlines()) if options.pages else set()
        self.filler = response(b"x" * 1024)
        self.hits: list[tuple[str, int]] = []
        self.held: list[tuple[asyncio.Transport, bytes]] = []

    def page(self, path: str) -> bytes:
        if self.root is None:
            return self.filler
        name = unquote(path[1:])
        if name not in self.pages:
            return response(b"not found", b"404 Not Found")
        return response((self.root / name).read_bytes())

    def control(self, path: str) -> object:
        if path == "/_release":
            self.holding = False
            while self.held:
                client, page = self.held.pop()
                client.write(page)
        return self.hits if path == "/_hits" else len(self.hits)

    def answer(self, client: asyncio.Transport, path: str) -> None:
        if path in ("/_count", "/_hits", "/_release"):
            client.write(response(json.dumps(self.control(path)).encode()))
            return
        self.hits.append((path, time.time_ns()))
        if self.holding:
            self.held.append((client, self.page(path)))
        elif self.delay:
            asyncio.get_running_loop().call_later(self.delay, client.write, self.page(path))
        else:
            client.write(self.page(path))


class Connection(asyncio.BufferedProtocol):
    """Takes GETs, one at a time."""

    def __init__(self, site: Site) -> None:
        self.site, self.buffer, self.head = site, bytearray(4096), b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.client = cast(asyncio.Transport, transport)

    def get_buffer(self, sizehint: int) -> bytearray:
        return self.buffer

    def buffer_updated(self, nbytes: int) -> None:
        self.head += self.buffer[:nbytes]
        if self.head.endswith(b"\r\n\r\n"):
            path, self.head = self.head.split(b" ", 2)[1].decode(), b""
            self.site.answer(self.client, path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--delay-ms", type=float, default=0)
    parser.add_argument("--hold", action="store_true", help="answer nothing until released")
    parser.add_argument("--root", type=Path, help="serve files, in place of 1 KiB of filler")
    parser.add_argument("--pages", type=Path, help="a list of the files to serve")
    site, loop = Site(parser.parse_args()), asyncio.SelectorEventLoop(Selector())
    listen = loop.create_server(lambda: Connection(site), "127.0.0.1", 0, backlog=4096)
    port = loop.run_until_complete(listen).sockets[0].getsockname()[1]
    print(f"http://127.0.0.1:{port}", flush=True)
    loop.run_forever()


if __name__ == "__main__":
    main()
