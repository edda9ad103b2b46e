"""One benchmark's settings, its scratch folder and its processes."""

import itertools
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from harness.process import Failure, Process
from harness.report import Report, Samples

HERE = Path(__file__).resolve().parent.parent
ROOT = HERE.parent.parent
PLUGINS = ROOT / "target/plugins"
TOOLS = Path(os.environ.get("JOBWICK_TOOLS") or Path.home() / ".cache/jobwick-tools").resolve()

Sample = dict[str, float]


def program(variable: str, default: str) -> Path:
    name = os.environ.get(variable) or str(ROOT / default)
    path = shutil.which(name)
    if path is None:
        raise Failure(f"{name} is not a program. Build it, or set {variable}.")
    return Path(path).absolute()


def environment() -> dict[str, str]:
    """Nothing of the caller's may change a default, or lead away from loopback."""
    return {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("AWS_", "JOBWICK_", "OTEL_", "PG", "REDIS_"))
        and not name.lower().endswith("_proxy")
    } | {
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }


class Session:
    def __init__(self, name: str, folder: Path, quick: bool, peers: bool) -> None:
        self.name, self.folder, self.quick, self.peers = name, folder, quick, peers
        self.report = Report()
        self.cleanup = ExitStack()
        self._numbers = itertools.count()
        self._env = environment()

    @property
    def jobwick(self) -> Path:
        return program("JOBWICK", "target/release/jobwick")

    @property
    def bench(self) -> Path:
        return program("JOBWICK_BENCH", "target/release/examples/bench")

    def size(self, full: int, quick: int) -> int:
        return quick if self.quick else full

    def path(self, name: str) -> Path:
        return self.folder / f"{next(self._numbers)}-{name}"

    def file(self, name: str, lines: Iterator[str]) -> Path:
        path = self.path(name)
        with path.open("w") as file:
            file.writelines(f"{line}\n" for line in lines)
        return path

    def start(self, *command: object, env: Mapping[str, str] | None = None) -> Process:
        process = Process(command, {**self._env, **(env or {})}, self.path("process"))
        self.cleanup.callback(process.kill)
        return process

    def run(self, *command: object, env: Mapping[str, str] | None = None) -> Process:
        # A quick run that hangs should say so soon.
        process = self.start(*command, env=env)
        return process.finish(120) if self.quick else process.finish()

    @contextmanager
    def scope(self) -> Iterator[None]:
        """What starts inside it ends with it."""
        outer = self.cleanup
        try:
            with ExitStack() as self.cleanup:
                yield
        finally:
            self.cleanup = outer

    def rounds(
        self, contenders: Mapping[str, Callable[[], Sample]], count: int = 3
    ) -> dict[str, Samples]:
        """Runs each in turn, starting from another each round, so that drift favours none."""
        names, count = list(contenders), self.size(count, 1)
        samples: dict[str, Samples] = {name: {} for name in names}
        for number in range(count):
            first = number % len(names)
            for name in names[first:] + names[:first]:
                began = time.monotonic()
                with self.scope():
                    for figure, value in contenders[name]().items():
                        samples[name].setdefault(figure, []).append(value)
                took = time.monotonic() - began
                print(f"{self.name} {number + 1}/{count}: {name} ({took:.1f} s)", file=sys.stderr)
        return samples


def install(*names: str) -> None:
    for name in names:
        if subprocess.run([HERE / "install", name], stdout=sys.stderr, check=False).returncode:
            raise Failure(f"cannot install {name}; --no-peers runs without the peers")
