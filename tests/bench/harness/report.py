"""The table. A figure is the median of its rounds, with their least and greatest."""

import math
import os
import platform
import statistics
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

Samples = dict[str, list[float]]
"""By figure, a value for each round."""

HEADINGS = ["Benchmark", "Measure", "Jobwick", "Beside", "Its figure", "Ratio", "Target"]


def number(value: float) -> str:
    """Three significant digits, or all the whole ones."""
    if value == 0:
        return "0"
    return f"{value:,.{max(0, 2 - math.floor(math.log10(abs(value))))}f}"


def spread(values: Sequence[float], unit: str) -> str:
    middle = f"{number(statistics.median(values))} {unit}".strip()
    least, most = number(min(values)), number(max(values))
    return middle if least == most else f"{middle} ({least} to {most})"


@dataclass
class Report:
    rows: list[list[str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def figure(self, measure: str, unit: str, ours: Sequence[float], target: str = "") -> None:
        self.rows.append([measure, spread(ours, unit), "", "", "", target])

    def ratio(
        self,
        measure: str,
        unit: str,
        ours: Sequence[float],
        beside: str,
        theirs: Sequence[float],
        target: str = "",
    ) -> None:
        """Ratios are taken within a round, where both met the same machine."""
        ratios = [a / b for a, b in zip(ours, theirs, strict=True) if b > 0]
        ratio = spread(ratios, "") if ratios else ""
        self.rows.append([measure, spread(ours, unit), beside, spread(theirs, unit), ratio, target])

    def compare(
        self,
        measure: str,
        unit: str,
        samples: dict[str, Samples],
        figure: str,
        target: str | dict[str, str] = "",
    ) -> None:
        """A row for each contender after the first, which is Jobwick. Targets may go by name."""
        (_, ours), *others = ((name, s[figure]) for name, s in samples.items() if figure in s)
        if not others:
            self.figure(measure, unit, ours, target if isinstance(target, str) else "")
        for name, theirs in others:
            goal = target if isinstance(target, str) else target.get(name, "")
            self.ratio(measure, unit, ours, name, theirs, goal)

    def note(self, text: str) -> None:
        self.notes.append(text)


def hardware(scratch: Path) -> str:
    def entry(file: str, name: str) -> str:
        lines = Path(file).read_text().splitlines()
        return next((x.partition(":")[2].strip() for x in lines if x.startswith(name)), "")

    cpu = entry("/proc/cpuinfo", "model name") or platform.machine()
    memory = int(entry("/proc/meminfo", "MemTotal").split()[0]) / 2**20
    disk = subprocess.check_output(["df", "--output=fstype", scratch], text=True).split()[-1]
    return (
        f"{len(os.sched_getaffinity(0))} cores of {cpu}, {memory:.0f} GiB, "
        f"Linux {platform.release()}, state on {disk}. "
        f"The load average was {os.getloadavg()[0]:.2f} at the start."
    )


def markdown(reports: dict[str, Report], machine: str) -> str:
    rows = [[name, *row] for name, report in reports.items() for row in report.rows]
    notes = [f"- **{name}**: {' '.join(r.notes)}" for name, r in reports.items() if r.notes]
    table = [f"| {' | '.join(row)} |" for row in [HEADINGS, ["---"] * len(HEADINGS), *rows]]
    legend = (
        "A figure is the median of interleaved rounds, with the least and the greatest. "
        "A ratio is Jobwick's figure over the other's in the same round. "
        "Jobwick runs with its defaults: fuel, a fresh sandbox for each job, recording, and on the "
        "embedded backend commits that are synced to disk. Memory is the resident set. "
        "Servers and workers share the cores."
    )
    return "\n".join([*table, "", f"Hardware: {machine}", "", legend, "", *notes])
