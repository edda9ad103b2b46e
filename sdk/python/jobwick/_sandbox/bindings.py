"""Answers the SDK's calls with the bindings that componentize-py generates from plugin.wit."""

import importlib
from typing import Any

from .._host import Failure

_INTERFACES = ("batch", "builtins", "cache", "http", "job", "mail", "once", "secrets", "sql")

# They exist only during the build, so an editor cannot find them.
world: Any = importlib.import_module("wit_world")
_Err: Any = importlib.import_module("componentize_py_types").Err
_imports: dict[str, Any] = {
    name: importlib.import_module(f"wit_world.imports.{name}")
    for name in (*_INTERFACES, "files", "steps", "transfers")
}


def _log(level: str, message: str) -> None:
    job = _imports["job"]
    job.log(job.Level[level.upper()], message)


def _send_mail(message: str, attachments: list[tuple[str, str, bytes]]) -> None:
    mail = _imports["mail"]
    mail.send(message, [mail.Attachment(*fields) for fields in attachments])


def _write(transfer: int, piece: bytes | None) -> None:
    """The bindings never free bytes that they pass, so a large upload would fill the memory."""
    if piece is None:
        _imports["transfers"].write(transfer, None)
    else:
        _imports["transfers"].write_latin1(transfer, piece.decode("latin-1"))


def _wait(timeout_ms: int | None) -> tuple[int, str, object] | None:
    """The transfer, the kind of event, such as `piece`, and its value."""
    happened = _imports["transfers"].wait(timeout_ms)
    if happened is None:
        return None
    transfer, event = happened
    kind = type(event).__name__.removeprefix("Event_").lower()
    return transfer, kind, getattr(event, "value", None)


_CALLS = {
    f"{interface}.{name}": function
    for interface, module in _imports.items()
    for name, function in vars(module).items()
} | {"job.log": _log, "mail.send": _send_mail, "transfers.wait": _wait, "transfers.write": _write}


def answer(name: str, *arguments: object) -> object:
    try:
        return _CALLS[name](*arguments)
    except _Err as refusal:
        raise Failure(refusal.value.kind, refusal.value.message) from None
