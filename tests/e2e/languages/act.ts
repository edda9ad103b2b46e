// The handler of tests/harness-cases.json, which says what each step does.

import { type Context, Permanent, Retry } from "./jobwick.ts";

const MINUTE = 60_000;

export type Step = [action: string, first: string, second: never];

async function follow(cx: Context, steps: Step[]): Promise<unknown[]> {
  const results = [];
  for (const step of steps) results.push((await take(cx, step)) ?? null);
  return results;
}

async function take(cx: Context, [action, first, second]: Step): Promise<unknown> {
  const url = () => first.replace("@site", cx.requireVar("site"));
  const notes = cx.cache("notes");
  switch (action) {
    case "var":
      return cx.vars[first];
    case "secret":
      return cx.secret(first).length;
    case "attempt":
      return cx.attempt;
    case "progress":
      return cx.progress(Number(first), second);
    case "get": {
      const response = cx.http.get(url());
      return [response.status, response.text()];
    }
    case "fetch": {
      const response = await fetch(url());
      return [response.status, await response.text()];
    }
    case "check":
      return cx.http.get(url()).throwForStatus().status;
    case "cache.get":
      return notes.get(first);
    case "cache.set":
      return notes.set(first, second, MINUTE);
    case "cache.delete":
      return notes.delete(first);
    case "cache.increment":
      return notes.increment(first, second, MINUTE);
    case "once":
      return cx.once(first, () => follow(cx, second));
    case "enqueue":
      return void cx.enqueue("note", first);
    case "mail":
      return cx.mail({ to: first, subject: "A note", text: "Hello" });
    case "retry":
      throw new Retry(first);
    case "permanent":
      throw new Permanent(first);
    default:
      throw new Permanent(`there is no step ${action}`);
  }
}

function act(cx: Context, attempts: { steps: Step[] }[]): Promise<unknown[]> {
  return follow(cx, attempts[cx.attempt - 1].steps);
}

export default { act };
