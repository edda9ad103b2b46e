"""The jobs, events and seals that a job holds back until it succeeds or is suspended.

As in the runner, those of a finished step outlast an attempt that fails, and none is sent twice.
"""

from collections import Counter
from dataclasses import dataclass

from ._run import Emitted, Enqueued, Run

Effect = Enqueued | Emitted | str
"""The text is the name of a batch that is sealed."""

Request = tuple[str, ...]
"""What makes two effects equal, such as a job type and a payload."""


@dataclass(frozen=True)
class _Identity:
    """It is the same each time that the handler runs."""

    request: Request
    step: str | None
    repeat: int


class Held:
    def __init__(self) -> None:
        # Each effect that has been sent, and its number.
        self._sent: dict[_Identity, int] = {}
        # Those that belong to finished steps.
        self._kept: dict[_Identity, Effect] = {}
        # All that is not sent yet, in order: what earlier attempts kept, and then this attempt's.
        self._unsent: dict[_Identity, Effect] = {}
        # How much was unsent when each open step started. The innermost step is the last.
        self._starts: dict[str, int] = {}
        self._repeats: Counter[tuple[Request, str | None]] = Counter()

    def start_attempt(self) -> None:
        self._unsent = dict(self._kept)
        self._starts.clear()
        self._repeats.clear()

    def add(self, request: Request, effect: Effect) -> int:
        """Returns the effect's number, from 1."""
        # A step counts its own repeats, since a later attempt skips it.
        step = next(reversed(self._starts), None)
        self._repeats[request, step] += 1
        identity = _Identity(request, step, self._repeats[request, step])
        if identity in self._sent:
            return self._sent[identity]
        self._unsent[identity] = effect
        return len(self._sent) + len(self._unsent)

    def start_step(self, key: str) -> None:
        self._starts.pop(key, None)
        self._starts[key] = len(self._unsent)

    def keep_step(self, key: str) -> None:
        if key in self._starts:
            self._kept.update(list(self._unsent.items())[self._starts.pop(key) :])

    def send(self, run: Run) -> None:
        for identity, effect in self._unsent.items():
            self._sent[identity] = len(self._sent) + 1
            match effect:
                case Enqueued():
                    run.enqueued.append(effect)
                case Emitted():
                    run.events.append(effect)
                case str():
                    run.sealed.append(effect)
        self._unsent.clear()
        self._kept.clear()

    def forget_sent(self) -> None:
        """After a success, another run of the harness sends its effects anew."""
        self._sent.clear()
