"""What a fresh sandbox costs a small JSON job."""

from harness.cases import micros
from harness.session import PLUGINS, ROOT, Session


def run(session: Session) -> None:
    rounds, report = session.size(7, 1), session.report
    ours = session.run(session.bench, "sandbox", PLUGINS, rounds)
    times = micros(ours, ["jobwick", "bare"], rounds)
    measure = "A small JSON job in a fresh instance"
    report.ratio(measure, "µs", times["jobwick"], "bare wasmtime", times["bare"], "at most 1.5")
    report.note("Both are timed within one process, with no queue.")

    if not session.peers:
        return
    extism = session.run(ROOT / "target/extism/release/extism-bench", rounds)
    theirs = micros(extism, ["extism"], rounds)["extism"]
    report.ratio(measure, "µs", times["jobwick"], "Extism", theirs, "at most 0.125")
    report.note(
        "Extism also gets a fresh instance. Its rounds follow the others, in its own process."
    )
