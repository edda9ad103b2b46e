"""CPU-bound jobs, beside the same Rust compiled for the host."""

from harness.cases import micros
from harness.session import PLUGINS, Session

WORK = {"sieve": "A tight loop (a sieve)", "json": "Parsing and writing JSON"}


def run(session: Session) -> None:
    rounds = session.size(7, 1)
    cases = [f"{work}-{side}" for work in WORK for side in ("wasm", "native")]
    times = micros(session.run(session.bench, "compute", PLUGINS, rounds), cases, rounds)
    for work, measure in WORK.items():
        wasm, native = times[f"{work}-wasm"], times[f"{work}-native"]
        session.report.ratio(measure, "µs", wasm, "native", native, "at most 2")
    session.report.note("The native code has no sandbox and burns no fuel.")
