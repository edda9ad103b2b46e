"""Runs Jobwick and its peers on the same work, checks that it was done, and prints a table.

  JOBWICK               the runner (default: target/release/jobwick)
  JOBWICK_BENCH         the `bench` example (default: target/release/examples/bench)
  JOBWICK_BENCH_HOLD    the seconds for which `snapshot` holds its snapshot (default: 600)
  JOBWICK_TOOLS         where peers are installed (default: ~/.cache/jobwick-tools)

It fails if work was not done, never for a missed target. It needs Linux and Python 3.11.
"""

import argparse
import json
import resource
import signal
import subprocess
import sys
import tempfile
import traceback
from dataclasses import asdict
from pathlib import Path

from benchmarks import BENCHMARKS
from harness.process import Failure
from harness.report import Report, hardware, markdown
from harness.session import HERE, ROOT, Session, install

# Not the system's temporary folder: that may be in memory, where a sync costs nothing.
SCRATCH = ROOT / "target/bench"


def parse() -> argparse.Namespace:
    long = ", ".join(name for name, benchmark in BENCHMARKS.items() if benchmark.long)
    emulated = ", ".join(name for name, benchmark in BENCHMARKS.items() if benchmark.localstack)
    parser = argparse.ArgumentParser(
        prog="tests/bench/run",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "names",
        nargs="*",
        metavar="NAME",
        help=f"{', '.join(BENCHMARKS)} (default: all but {long}; with --quick, all but {emulated})",
    )
    parser.add_argument("--quick", action="store_true", help="tiny sizes and one round, as a test")
    parser.add_argument("--no-peers", action="store_true", help="install and run no peer")
    # Under with-localstack: the file for the report.
    parser.add_argument("--inside", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    for name in options.names:
        if name not in BENCHMARKS:
            parser.error(f"no benchmark is named {name}; choose from {', '.join(BENCHMARKS)}")
    options.names = options.names or [
        name
        for name, benchmark in BENCHMARKS.items()
        if not (benchmark.localstack if options.quick else benchmark.long)
    ]
    return options


def measure(name: str, folder: Path, options: argparse.Namespace) -> Report:
    session = Session(name, folder, options.quick, not options.no_peers)
    with session.scope():
        BENCHMARKS[name].run(session)
    return session.report


def beside_localstack(name: str, folder: Path, options: argparse.Namespace) -> Report:
    file = folder / "report.json"
    flags = ["--quick"] * options.quick + ["--no-peers"] * options.no_peers
    again = [sys.executable, str(HERE / "main.py"), "--inside", str(file), *flags, name]
    rig = subprocess.run([HERE / "../rig/with-localstack", *again], stdout=sys.stderr, check=False)
    if rig.returncode:
        raise Failure("see above")
    return Report(**json.loads(file.read_text()))


def run_all(options: argparse.Namespace) -> int:
    SCRATCH.mkdir(parents=True, exist_ok=True)
    machine = hardware(SCRATCH)
    reports: dict[str, Report] = {}
    failed = []
    for name in options.names:
        benchmark = BENCHMARKS[name]
        try:
            install(*benchmark.servers, *(() if options.no_peers else benchmark.peers))
            with tempfile.TemporaryDirectory(dir=SCRATCH) as folder:
                how = beside_localstack if benchmark.localstack else measure
                reports[name] = how(name, Path(folder), options)
        except Exception as error:
            # One that fails must not cost the figures of the others.
            why = error if isinstance(error, Failure) else traceback.format_exc()
            print(f"{name} failed: {why}", file=sys.stderr)
            reports[name] = Report(notes=["It failed, and has no figures."])
            failed.append(name)
    print(markdown(reports, machine))
    if options.quick:
        print("\nThis quick run shows that the work gets done. Its figures mean nothing.")
    if failed:
        print(f"failed: {', '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0


def main() -> int:
    options = parse()
    # Unwinding is what stops the servers.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    try:
        if options.inside is None:
            return run_all(options)
        report = measure(options.names[0], options.inside.parent, options)
        options.inside.write_text(json.dumps(asdict(report)))
    except Failure as failure:
        print(failure, file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
