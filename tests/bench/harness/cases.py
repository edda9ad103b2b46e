"""Reads the programs that time calls within one process."""

from harness.process import Process, expect


def micros(program: Process, cases: list[str], rounds: int) -> dict[str, list[float]]:
    """By case, the mean time of a call in each round."""
    lines = program.lines()
    found = {case: [line["micros"] for line in lines if line["case"] == case] for case in cases}
    for case, values in found.items():
        expect(f"rounds of {case}", len(values), rounds)
    return found
