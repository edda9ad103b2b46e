"""The handler of tests/harness-cases.json."""

from typing import Any
from urllib.error import HTTPError
from urllib.request import urlopen

from jobwick import Context, Permanent, Retry


def fetch(url: str) -> list[object]:
    try:
        response = urlopen(url)
    except HTTPError as error:
        response = error
    with response:
        return [response.status, response.read().decode()]


def follow(cx: Context, step: list[Any]) -> object:
    def url(pattern: str) -> str:
        return pattern.replace("@site", cx.require_var("site"))

    cache = cx.cache("notes")
    match step:
        case ["var", name]:
            return cx.vars.get(name)
        case ["secret", name]:
            return len(cx.secret(name))
        case ["attempt"]:
            return cx.attempt
        case ["progress", done, total]:
            cx.progress(done, total)
        case ["get", pattern]:
            response = cx.http.get(url(pattern))
            return [response.status, response.text]
        case ["fetch", pattern]:
            return fetch(url(pattern))
        case ["check", pattern]:
            return cx.http.get(url(pattern)).raise_for_status().status
        case ["cache.get", key]:
            return cache.get(key)
        case ["cache.set", key, value]:
            cache.set(key, value, 60)
        case ["cache.delete", key]:
            cache.delete(key)
        case ["cache.increment", key, by]:
            return cache.increment(key, by, 60)
        case ["once", key, steps]:
            return cx.once(key, lambda: [follow(cx, inner) for inner in steps])
        case ["enqueue", payload]:
            cx.enqueue("note", payload)
        case ["mail", to]:
            cx.mail(to=to, subject="A case", text="Its text")
        case ["retry", message]:
            raise Retry(message)
        case ["permanent", message]:
            raise Permanent(message)
        case _:
            raise Permanent(f"there is no step {step}")
    return None


def act(cx: Context, attempts: list[dict[str, Any]]) -> list[object]:
    return [follow(cx, step) for step in attempts[cx.attempt - 1]["steps"]]
