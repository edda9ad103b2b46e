"""Jobwick's interface for Python handlers. `jobwick.testing` runs them under pytest."""

from ._cache import Cache
from ._context import Attachment, Context
from ._download import MissingFile
from ._files import FileEntry, FileInfo, Files, TextOptions
from ._follow_ups import Batch, BatchEnded, JobOptions, Member
from ._handlers import export, schema
from ._http import Http, RequestOptions, Response
from ._json import dumps
from ._outcomes import Duration, JobError, Permanent, Retry, Snooze
from ._sql import Changed, Database
from ._upload import FileWriter, TextFileWriter
from ._waits import CallFailed, CallOutcome, EventOptions

__all__ = [
    "Attachment",
    "Batch",
    "BatchEnded",
    "Cache",
    "CallFailed",
    "CallOutcome",
    "Changed",
    "Context",
    "Database",
    "Duration",
    "EventOptions",
    "FileEntry",
    "FileInfo",
    "FileWriter",
    "Files",
    "Http",
    "JobError",
    "JobOptions",
    "Member",
    "MissingFile",
    "Permanent",
    "RequestOptions",
    "Response",
    "Retry",
    "Snooze",
    "TextFileWriter",
    "TextOptions",
    "dumps",
    "export",
    "schema",
]
