#!/usr/bin/env python3
"""Checks the manual against the runner that JOBWICK names.

On every page, links must resolve, configs must load, and `jobwick` lines must parse. A page's
marked steps also run, in order, in a folder that holds the built plugins. Every example.com origin
then stands for a server on loopback, and 127.0.0.1:8080 for a free port. A mark is a comment on the
line above a block:

    <!-- write: FILE -->   appends the block to FILE; the text may also go inside the comment
    <!-- run -->           runs it; a line must succeed unless it ends in `# exits with N`
    <!-- serve -->         starts this worker, and keeps it running until the page's end
    <!-- output -->        the last run printed each of these lines; `…` is any text
    <!-- sql -->           runs it in a new PostgreSQL database, which DATABASE_URL then names
    <!-- posted -->        the webhook got this JSON, apart from its ids and text
    <!-- verifies -->      this `is_genuine` accepts the webhook's signature, and no other

Three marks need no block: `<!-- fresh -->` moves to a new folder, `<!-- picture: FILE -->` saves a
PNG there, and `<!-- mailed: SUBJECT -->` requires such a mail.
"""

import json
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import tempfile
import textwrap
import threading
import time
import tomllib
import unittest
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, ClassVar
from urllib.parse import unquote

ROOT = Path(__file__).resolve().parents[2]
JOBWICK = Path(os.environ.get("JOBWICK", ROOT / "target/debug/jobwick")).absolute()
TOOLS = Path(os.environ.get("JOBWICK_TOOLS", Path.home() / ".cache/jobwick-tools"))
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
SECRET = "a-secret-for-the-manual"
CLEANUP = ExitStack()

FENCE = r"^(?P<indent> *)```(?P<language>\w*)[^\n]*\n(?P<text>.*?)^(?P=indent)```$"
MARKS = "write|run|serve|output|sql|posted|verifies|fresh|picture|mailed"
MARK = rf"^<!-- (?P<mark>{MARKS})\b:? ?(?P<rest>.*?)-->\n"
HEREDOC = re.compile(r"<<-? *['\"]?(\w+)['\"]?([^\n]*)\n(.*?)^\1$", re.M | re.S)
SHELLS = {"sh", "bash", "shell", "console"}


@dataclass
class Block:
    language: str
    text: str
    mark: str = ""
    argument: str = ""


def blocks(page: str) -> Iterator[Block]:
    """The fenced blocks with their marks, and the marks that stand alone."""
    waiting: Block | None = None
    for found in re.finditer(f"{MARK}|{FENCE}", page, re.M | re.S):
        if found["mark"]:
            assert waiting is None, f"no block follows the mark `{waiting.mark}`"
            argument, _, inside = found["rest"].partition("\n")
            block = Block("", inside, found["mark"], argument.strip())
            if inside or block.mark in {"fresh", "picture", "mailed"}:
                yield block
            else:
                waiting = block
        else:
            block, waiting = waiting or Block("", ""), None
            block.language, block.text = found["language"], textwrap.dedent(found["text"])
            yield block
    assert waiting is None, f"no block follows the mark `{waiting.mark}`"


def prose(page: str) -> str:
    return re.sub(FENCE, "", page, flags=re.M | re.S)


class Site(BaseHTTPRequestHandler):
    """Every server that the examples call, and the only AWS endpoint that the runner is given."""

    signed: ClassVar[list[tuple[str, bytes]]] = []
    aws_calls: ClassVar[list[str]] = []

    def do_GET(self) -> None:
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        if signature := self.headers.get("jobwick-signature"):
            self.signed.append((signature, body))
        if self.path.startswith("/aws"):
            self.aws_calls.append(self.headers.get("x-amz-target", self.path))
        answer = b"<Envelope><Body><Result>7</Result></Body></Envelope>"
        self.send_response(404 if self.path.startswith(("/gone", "/aws")) else 200)
        self.send_header("content-length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    do_POST = do_GET

    def log_message(self, format: str, *args: object) -> None:
        pass


@cache
def site() -> str:
    server = CLEANUP.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Site))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    CLEANUP.callback(server.shutdown)
    return f"http://127.0.0.1:{server.server_port}"


def scratch() -> Path:
    return Path(CLEANUP.enter_context(tempfile.TemporaryDirectory(prefix="jobwick-docs-")))


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as free:
        return int(free.getsockname()[1])


def end_group(leader: subprocess.Popen[str]) -> None:
    with suppress(ProcessLookupError):
        os.killpg(leader.pid, signal.SIGKILL)


@cache
def server(kind: str) -> tuple[int, Path]:
    """Starts one of the rig's real servers, and gives its port and folder."""
    port, folder = free_port(), scratch()
    log = CLEANUP.enter_context((folder / "log").open("w"))
    command = [str(ROOT / "tests/rig/server"), kind, str(folder), str(port)]
    process = CLEANUP.enter_context(subprocess.Popen(command, stdout=log, stderr=log))
    CLEANUP.callback(process.send_signal, signal.SIGINT if kind == "postgres" else signal.SIGTERM)

    def is_ready() -> bool:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) != 0:
                return False
        ask = [str(TOOLS / "postgres/bin/pg_isready"), "-qh", "127.0.0.1", "-p", str(port)]
        return kind != "postgres" or subprocess.run(ask, check=False).returncode == 0

    # A first run installs the server.
    deadline = time.monotonic() + 600
    while not is_ready():
        assert process.poll() is None and time.monotonic() < deadline, (folder / "log").read_text()
        time.sleep(0.1)
    return port, folder


@cache
def environment() -> dict[str, str]:
    """Nothing of the caller's own settings, credentials or proxies."""
    folder = scratch()
    (folder / "jobwick").symlink_to(JOBWICK)
    return {
        **{name: os.environ[name] for name in ("HOME", "XDG_CACHE_HOME") if name in os.environ},
        # An example installs a tool, as this machine's pip would.
        **{name: value for name, value in os.environ.items() if name.startswith("PIP_")},
        "PATH": f"{folder}:{os.environ['PATH']}:{TOOLS}/postgres/bin",
        "AWS_ENDPOINT_URL": f"{site()}/aws",
        "AWS_REGION": "us-east-1",
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_EC2_METADATA_DISABLED": "true",
    }


def jobwick(*arguments: str, config: str | None = None) -> str:
    """What the runner prints in a folder that is empty but for `config`."""
    with tempfile.TemporaryDirectory(prefix="jobwick-docs-") as folder:
        if config is not None:
            Path(folder, "jobwick.toml").write_text(config)
        ran = subprocess.run(
            [str(JOBWICK), *arguments],
            cwd=folder,
            env=environment(),
            input="",
            capture_output=True,
            text=True,
            timeout=30,
            check=False,
        )
    assert ran.returncode in {0, 1, 2}, f"the runner crashed: {ran}"
    return ran.stdout + ran.stderr


def tearDownModule() -> None:
    CLEANUP.close()
    assert not Site.aws_calls, f"an example called AWS: {Site.aws_calls}"


def anchors(page: str) -> set[str]:
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(path: Path, page: str) -> Iterator[str]:
    text = re.sub(r"`[^`\n]*`", "", prose(page))
    for found in re.finditer(r'\]\(([^)\s]+)|^\[[^]]+\]: (\S+)|(?:src|href)="([^"]+)', text, re.M):
        link = found[found.lastindex or 0]
        if re.match(r"[a-z]+:", link):
            continue
        name, _, anchor = unquote(link).partition("#")
        target = path.parent / name if name else path
        if not target.exists():
            yield f"{link}: no such file"
        elif anchor and target.suffix == ".md" and anchor not in anchors(target.read_text()):
            yield f"{link}: no such heading"


def missing_tests(page: str) -> list[str]:
    rust = "".join(path.read_text() for path in ROOT.glob("tests/suite/**/*.rs"))
    python = "".join(path.read_text() for path in ROOT.glob("tests/e2e/*.py"))
    known = {
        *re.findall(r"#\[(?:tokio::)?test\b.*\n(?:\s*#.*\n)*\s*(?:async )?fn (\w+)", rust),
        *re.findall(r"\w+", " ".join(re.findall(r"\b[io]n_\w+!\(([^)]*)\)", rust))),
        *re.findall(r"def (test_\w+)", python),
    }
    cited = re.findall(r"`([a-z0-9]+(?:_[a-z0-9]+){2,})`", page)
    assert cited, "the page cites no test"
    return [name for name in cited if name not in known]


def configs(page: str) -> Iterator[str]:
    for block in blocks(page):
        if block.language == "toml":
            if not re.search(r"^\[(package|lib|dependencies)\]", block.text, re.M):
                yield block.text
        elif block.language in SHELLS:
            for found in HEREDOC.finditer(block.text):
                line = block.text[: found.start()].rpartition("\n")[2] + found[2]
                if "jobwick.toml" in line:
                    yield found[3]


def completed(fragment: str) -> str:
    """The fragment, with what it names and leaves to the rest of a config."""
    config = tomllib.loads(fragment)
    jobs, channels = config.get("jobs", {}), config.get("notify", {}).get("channels", [])
    for name in (name for name, job in jobs.items() if "plugin" not in job):
        header = rf'^\[jobs\."?{re.escape(name)}"?\].*'
        fragment, count = re.subn(header, '\\g<0>\nplugin = "a.wasm"', fragment, flags=re.M)
        fragment += "" if count else f'\n[jobs."{name}"]\nplugin = "a.wasm"'
    users = [*config.get("schedules", []), *config.get("routes", []), *channels]
    for name in {user["job"] for user in users if "job" in user} - set(jobs):
        fragment += f'\n[jobs."{name}"]\nplugin = "a.wasm"'
    if "databases" not in config:
        for name in {name for job in jobs.values() for name in job.get("sql", [])}:
            fragment += f'\n[databases."{name}"]\nurl = "${{DATABASE_URL}}"'
    if not channels:
        for name in {name for job in jobs.values() for name in job.get("channels", [])}:
            fragment += f'\n[[notify.channels]]\nkind = "log"\nname = "{name}"'
    if "mail" not in config:
        fragment += '\n[mail]\ntransport = "folder"\nfrom = "a@example.com"'
    return fragment + "\n"


def refused_configs(page: str) -> Iterator[str]:
    for fragment in configs(page):
        # `inspect` loads the config before it looks for the job, and touches no backend.
        said = jobwick("inspect", "absent", config=completed(fragment))
        if not said.startswith("error: the config has no [jobs.absent]"):
            yield said


def commands(block: Block) -> Iterator[list[str]]:
    """The arguments of each call of the runner."""
    text = HEREDOC.sub(r"\2", block.text).replace("\\\n", " ")
    if block.language == "console":
        text = "\n".join(re.findall(r"^\$ (.*)", text, re.M))
    pending = ""
    for line in [*text.splitlines(), *re.findall(r'"\$\((jobwick [^()]*)\)"', text)]:
        pending += re.sub(r" \d>", " >", line) + "\n"
        lexer = shlex.shlex(pending, posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        try:
            tokens = list(lexer)
        except ValueError:  # The quote closes on a later line.
            continue
        pending = ""
        words: list[str] = []
        for token in [*tokens, ";"]:
            if token and not token.strip("();<>|&"):
                if words and Path(words[0]).name == "jobwick" and words[1:]:
                    yield words[1:]
                # What follows a redirection is a file.
                words = [token] if token[0] in "<>" else []
            elif words or not re.fullmatch(r"\w+=.*|time|exec|sudo|do|then|if|!", token):
                words.append(token)
    assert not pending, f"a quote is left open: {pending}"


@cache
def usage_error(arguments: tuple[str, ...]) -> str | None:
    # With no config, a command stops once its arguments are parsed. These act before they read one.
    words = [re.sub(r"^(--config=)?.*\.toml$", r"\1absent.toml", word) for word in arguments]
    said = jobwick(*words, *(["--help"] if {"init", "dashboard"} & set(words) else []))
    return f"jobwick {shlex.join(arguments)}\n{said}" if "try '--help'" in said else None


def refused_commands(page: str) -> Iterator[str]:
    for block in blocks(page):
        if block.language in SHELLS:
            yield from filter(None, (usage_error(tuple(words)) for words in commands(block)))


class Reader:
    """Follows a page's marked steps in one shell's variables and folder."""

    def __init__(self) -> None:
        self.state, self.printed = scratch() / "state", ""
        self.environment = environment() | {
            "ALERT_URL": f"{site()}/alert",
            "SLACK_URL": f"{site()}/slack",
            "ALERT_SECRET": SECRET,
            "SOAP_PASSWORD": SECRET,
        }
        self.workers = ExitStack()
        self.fresh(Block("", ""))

    def follow(self, page: str) -> None:
        page = re.sub(r"https://[\w.]*example\.com", site(), page)
        page = page.replace("127.0.0.1:8080", f"127.0.0.1:{free_port()}")
        with self.workers:
            for block in blocks(page):
                if block.mark:
                    getattr(self, block.mark)(block)

    def fresh(self, _: Block) -> None:
        self.folder = scratch()
        self.state.write_text("")
        for plugin in ROOT.glob("target/plugins/*.wasm"):
            shutil.copy(plugin, self.folder)

    def write(self, block: Block) -> None:
        with (self.folder / block.argument).open("a") as file:
            file.write(block.text)

    def picture(self, block: Block) -> None:
        path = self.folder / block.argument
        path.parent.mkdir(exist_ok=True)
        shutil.copy(ROOT / "docs/dashboard.png", path)

    def run(self, block: Block) -> None:
        lines = re.sub(
            r"^(.*?) +# exits with (\d)$",
            r"status=0; \1 || status=$?; test $status = \2",
            block.text,
            flags=re.M,
        )
        names = " ".join(re.findall(r"^(?:export )?(\w+)=", block.text, re.M))
        state = shlex.quote(str(self.state))
        script = f"source {state}\n{lines}\ndeclare -p PWD {names} >>{state}"
        with subprocess.Popen(
            ["bash", "-euo", "pipefail", "-c", f"{script}\necho 'cd \"$PWD\"' >>{state}"],
            cwd=self.folder,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        ) as shell:
            try:
                self.printed = shell.communicate(timeout=120)[0]
            finally:
                end_group(shell)
        assert shell.returncode == 0, f"this failed:\n{block.text}\n{self.printed}"

    def serve(self, block: Block) -> None:
        log = scratch() / "log"
        worker = subprocess.Popen(
            ["bash", "-euc", f"source {shlex.quote(str(self.state))}\n{block.text}"],
            cwd=self.folder,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=self.workers.enter_context(log.open("w")),
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )
        self.workers.callback(end_group, self.workers.enter_context(worker))
        deadline = time.monotonic() + 120
        while "ready for" not in log.read_text():
            is_starting = worker.poll() is None and time.monotonic() < deadline
            assert is_starting, f"this did not start:\n{block.text}\n{log.read_text()}"
            time.sleep(0.1)

    def output(self, block: Block) -> None:
        printed = re.sub(" +", " ", self.printed)
        for line in block.text.splitlines():
            pattern = ".*".join(map(re.escape, re.sub(" +", " ", line).split("…")))
            assert re.search(pattern, printed), f"{line!r} is not in:\n{self.printed}"

    def sql(self, block: Block) -> None:
        address, name = f"postgres://postgres@127.0.0.1:{server('postgres')[0]}", self.folder.name
        self.environment["DATABASE_URL"] = f"{address}/{name}"
        self.environment["SMTP_URL"] = f"smtp://127.0.0.1:{server('smtp')[0]}"
        create = f"psql {address}/postgres -Xc 'CREATE DATABASE \"{name}\"'"
        self.run(Block("sh", f"{create}\npsql $DATABASE_URL -Xc {shlex.quote(block.text)}"))

    def mailed(self, block: Block) -> None:
        mails = "".join(path.read_text() for path in server("smtp")[1].glob("mail/new/*"))
        assert f"Subject: {block.argument}\n" in mails, f"no mail is {block.argument!r}:\n{mails}"

    def posted(self, block: Block) -> None:
        shown, got = json.loads(block.text), json.loads(Site.signed[-1][1])
        varying = {name: got[name] for name in ("id", "job_id", "text")}
        assert shown | varying == got, f"the webhook got {got}"

    def verifies(self, block: Block) -> None:
        names: dict[str, Any] = {}
        exec(block.text, names)
        header, body = Site.signed[-1]
        assert names["is_genuine"](SECRET.encode(), header, body), "a true signature is refused"
        assert not names["is_genuine"](SECRET.encode(), header, body + b" "), "a false one passes"


def link_js_tools(plugin: Path) -> None:
    """Stands in for `npm install`, with the packages that the rig has."""
    installed = subprocess.check_output([ROOT / "tests/e2e/languages/install", "js"], text=True)
    (plugin / "node_modules").mkdir()
    for package in Path(installed.strip(), "node_modules").iterdir():
        target = plugin / "jobwick-sdk" if package.name == "jobwick" else package
        (plugin / "node_modules" / package.name).symlink_to(target)


def subcommands(*path: str) -> Iterator[tuple[str, str]]:
    """Each command's name and help."""
    text = jobwick(*path, "--help")
    listed = re.findall(r"^  (\S+)", text.partition("Commands:\n")[2].partition("\n\n")[0], re.M)
    if not listed:
        yield " ".join(path), text
    for name in set(listed) - {"help"}:
        yield from subcommands(*path, name)


class Manual(unittest.TestCase):
    maxDiff = None

    def on_every_page(self, faults: Callable[[Path, str], Iterator[str]]) -> None:
        for path in PAGES:
            with self.subTest(path.name):
                self.assertFalse("\n".join(faults(path, path.read_text())))

    def test_links_resolve(self) -> None:
        self.on_every_page(broken_links)

    def test_configs_load(self) -> None:
        self.on_every_page(lambda _, page: refused_configs(page))

    def test_commands_parse(self) -> None:
        self.on_every_page(lambda _, page: refused_commands(page))

    def test_marked_steps_run(self) -> None:
        self.assertTrue((ROOT / "target/plugins/drill.wasm").exists(), "run `make plugins` first")
        for path in PAGES:
            if "<!-- run -->" in (page := path.read_text()):
                with self.subTest(path.name):
                    Reader().follow(page)

    def test_the_typescript_trial_does_what_the_page_shows_of_the_rust_one(self) -> None:
        page, reader = (ROOT / "docs/steps.md").read_text(), Reader()
        (source,) = (block.text for block in blocks(page) if block.language == "ts")
        reader.run(Block("sh", "touch jobwick.toml\njobwick new trial --lang js"))
        plugin = reader.folder / "plugins/trial"
        (plugin / "index.ts").write_text(source)
        (plugin / "index.test.ts").unlink()
        link_js_tools(plugin)
        build = "npm run --prefix plugins/trial check\njobwick build\nrm jobwick.toml"
        reader.run(Block("sh", build))
        shutil.copy(plugin / "plugin.wasm", reader.folder / "trial.wasm")
        reader.follow(page)

    def test_cited_tests_exist(self) -> None:
        self.assertEqual(missing_tests((ROOT / "docs/guarantees.md").read_text()), [])

    def test_every_command_and_option_is_listed(self) -> None:
        page, found = (ROOT / "docs/cli.md").read_text(), dict(subcommands())
        self.assertIn("failed retry", found)
        options = re.findall(r"^ +(?:-\w, )?(--[\w-]+)", "".join(found.values()), re.M)
        wanted = {*found, *options} - {"--help"}
        self.assertEqual([name for name in wanted if not re.search(rf"`{name}[ `]", page)], [])

    def test_every_api_operation_is_listed(self) -> None:
        page, reader = (ROOT / "docs/api.md").read_text(), Reader()
        fetch = 'curl -sS --oauth2-bearer "$JOBWICK_ADMIN_TOKEN" 127.0.0.1:8080/api/openapi.json'
        reader.follow(f"{page.partition('## Tokens')[0]}<!-- run -->\n```sh\n{fetch}\n```")
        paths = json.loads(reader.printed)["paths"]
        served = {f"{method.upper()} {path}" for path in paths for method in paths[path]}
        listed = re.findall(r"`(GET|POST|PATCH) (/\S+)`", page)
        self.assertEqual({f"{method} /api{path}" for method, path in listed}, served)

    def test_every_config_key_is_listed(self) -> None:
        page = (ROOT / "docs/config.md").read_text()
        tables = re.findall(r"^## `(\[\S*\])`\n(.*?)(?=^## |\Z)", page, re.M | re.S)
        headings = " ".join(header for header, _ in tables)
        for header, section in [*tables, ("", page)]:
            with self.subTest(header):
                said = jobwick("inspect", "absent", config=f"{header}\nzzzz = 1\n")
                keys = re.findall(r"\w+", said.partition("here are")[2].partition("\n")[0])
                self.assertTrue(keys, said)
                known = section if header else page + re.sub(r"\W+", "`", headings)
                self.assertEqual([key for key in keys if f"`{key}`" not in known], [])


class Mistakes(unittest.TestCase):
    """Each check must be able to fail."""

    def test_a_dead_link(self) -> None:
        page = "[a](absent.md) [b](cli.md#absent) [c](cli.md#json) [d](https://example.com)"
        self.assertEqual(len(list(broken_links(ROOT / "docs/cli.md", page))), 2)

    def test_a_test_that_does_not_exist(self) -> None:
        page = "`a_killed_worker_loses_no_job`, `a_killed_worker_loses`"
        self.assertEqual(missing_tests(page), ["a_killed_worker_loses"])

    def test_a_wrong_config(self) -> None:
        for block in (
            '```toml\n[jobs.a]\nrate = "fast"\n```',
            "```sh\ncat >jobwick.toml <<'TOML'\n[jobs.a]\natempts = 1\nTOML\n```",
        ):
            self.assertEqual(len(list(refused_configs(block))), 1, block)

    def test_a_wrong_command(self) -> None:
        for line in (
            "jobwick send",
            "id=$(jobwick send a --delay soon)",
            "cat a.csv | A=1 jobwick send a --chunk 5 >log",
            "jobwick send a '{\n}' \\\n  --delay 1s --at 2030-01-01",
            "cd shop && jobwick dashboard --port 1",
        ):
            self.assertEqual(len(list(refused_commands(f"```sh\n{line}\n```"))), 1, line)

    def test_a_step_that_goes_wrong(self) -> None:
        for page in (
            "<!-- run -->\n```sh\njobwick status\ntrue\n```",
            "<!-- serve -->\n```sh\njobwick work\n```",
            "<!-- run -->\n```sh\njobwick --version    # exits with 1\n```",
            "<!-- run -->\n```sh\necho yes\n```\n<!-- output -->\n```text\nno\n```",
        ):
            with self.assertRaises(AssertionError, msg=page):
                Reader().follow(page)


if __name__ == "__main__":
    unittest.main()
