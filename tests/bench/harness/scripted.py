"""Plugins in JavaScript and Python, built from the templates."""

import time
from dataclasses import dataclass
from functools import partial

from harness.session import Session

# By language: its name for `init`, its main file, and that file's text.
SOURCES = {
    "JavaScript": (
        "js",
        "index.ts",
        """export default {
  idle: () => null,
  get: async (_cx: unknown, { url }: { url: string }) => (await (await fetch(url)).text()).length,
};
""",
    ),
    "Python": (
        "python",
        "app.py",
        'from jobwick import export\nWitWorld = export({"idle": lambda cx, payload: None})\n',
    ),
}


@dataclass
class Built:
    plugin: str
    """Its path, without the suffix."""
    edit_seconds: float
    """From a save, after a first build, to the end of the next job."""


def languages(session: Session) -> list[str]:
    """A quick run has none, since their tools take minutes to install."""
    return [] if session.quick else list(SOURCES)


def build(session: Session, language: str) -> Built:
    template, name, source = SOURCES[language]
    project = session.path(template)
    session.run(session.jobwick, "init", project, "--lang", template)
    folder = project / "plugins/hello"
    if template == "python":
        session.run("python3", "-m", "venv", folder / ".venv")
        session.run(folder / ".venv/bin/pip", "install", "-r", folder / "requirements.txt")
    config = project / "jobwick.toml"
    jobwick = partial(session.run, session.jobwick, "-c", config)
    jobwick("build")

    (folder / name).write_text(source)
    config.write_text(config.read_text().replace("[jobs.hello]", "[jobs.idle]"))
    saved = time.monotonic()
    jobwick("build")
    jobwick("run", "idle")
    return Built(str(folder / "plugin"), time.monotonic() - saved)
