// The host's functions for one attempt, answered from a recording or else from the script.

import { parseJson, stringifyJson } from "../api/json.ts";
import type { Failure, Head, HeaderList, Host } from "../host.ts";
import { decodeBody } from "./charset.ts";
import { Cutoff, stopIfCutOff } from "./cutoff.ts";
import { filesOf } from "./files.ts";
import type { Enqueued, Run } from "./run.ts";
import { sqlOf } from "./sql.ts";
import { stepsOf } from "./steps.ts";
import { Unscripted, unscripted } from "./unscripted.ts";
import type { Wait } from "./waits.ts";
import { type Answer, type Answered, bytesOf, fail, type World } from "./world.ts";

const DONE = { ok: null };

function noAnswer(what: string, method: string): never {
  throw unscripted(what, method);
}

export class Attempt {
  readonly world: World;
  readonly run: Run;
  readonly cutoff = new Cutoff();
  /** The databases on which a transaction is open. */
  readonly openTransactions = new Set<string>();
  /** The first call that had no answer. */
  unscripted: Unscripted | undefined;
  /** Why the host ended the attempt, if not to suspend the job. */
  refusal: unknown;

  constructor(world: World, run: Run) {
    this.world = world;
    this.run = run;
  }

  suspend(wait: Wait): never {
    this.world.waiting = wait;
    return this.cutoff.stop();
  }

  /** Fails the attempt in a way that the handler cannot catch. */
  end(refusal: unknown): never {
    this.refusal = refusal;
    return this.cutoff.stop();
  }

  /** Serves `cx.http`, `fetch` and node:http alike. */
  send(
    method: string,
    url: string,
    headers: HeaderList,
    body: Uint8Array,
    needsBody = true,
  ): Head & { body: Uint8Array; broken?: Failure } {
    stopIfCutOff();
    const text = new TextDecoder().decode(body);
    const named = Object.fromEntries(new Headers(headers));
    this.run.requests.push({ method, url, headers: named, body, text });
    const fits = (asks: string[]) =>
      asks[0] === method && new URL(asks[1]).href === new URL(url).href;
    const answered = this.answer<Answered>(
      "http",
      { method, url },
      () => this.world.scripted("http", fits) ?? noAnswer(`${method} ${url}`, "http"),
      needsBody,
    );
    return { ...answered, body: bytesOf(answered.body) };
  }

  host(): Partial<Host> {
    const { world, run } = this;
    return {
      job: {
        context: () => stringifyJson(world.context),
        log: (level, message) => void run.logs.push({ level, message }),
        random: (length) => world.random.next(length),
        progress: (done, total) => void run.progress.push({ done, total }),
        enqueue(job, payload, options) {
          const followUp = {
            job,
            payload: parseJson(payload),
            options: parseJson<Enqueued["options"]>(options),
          };
          return `follow-up-${world.held.add("enqueued", [job, payload], followUp)}`;
        },
      },
      http: {
        send: (method, url, headers, body, options) => {
          const needsBody = !JSON.parse(options).discard_body;
          const response = this.send(method, url, headers, body, needsBody);
          if (!needsBody) return { ...response, body: Uint8Array.of() };
          return response.broken ? fail(response.broken) : response;
        },
        decode(contentType, body) {
          const { text, encoding } = decodeBody(contentType, body);
          const message = `the response is not valid ${encoding}; read its bytes instead`;
          return text ?? fail({ kind: "error", message });
        },
      },
      batch: {
        open: (name) => `${name}-test`,
        seal: (name) => void world.held.add("sealed", [name], name),
        results: (cursor) =>
          this.answer("batch.results", { cursor }, () => ({
            ok: stringifyJson({ members: world.members }),
          })),
      },
      sql: sqlOf(this),
      files: filesOf(this),
      mail: { send: (...values) => this.#mail(...values) },
      cache: this.#cache(),
      once: this.#once(),
      steps: stepsOf(this),
      secrets: {
        read: (name) =>
          this.answer("secret", { name }, () =>
            world.secrets.has(name)
              ? { ok: world.secrets.get(name) }
              : { error: { kind: "denied", message: `secret "${name}" is not granted` } },
          ),
      },
    };
  }

  /** What the recording has for a call, or else what `scripted` gives. A failure is thrown. */
  answer<T>(
    call: string,
    request: Record<string, unknown>,
    scripted: () => Answer,
    needsBody = false,
  ): T {
    let answer: Answer;
    try {
      answer = this.world.recording?.answer(call, request, needsBody) ?? scripted();
    } catch (error) {
      if (error instanceof Unscripted) this.unscripted ??= error;
      throw error;
    }
    return "error" in answer ? fail(answer.error) : (answer.ok as T);
  }

  #mail(message: string, attachments: { name: string }[]): void {
    const mail = parseJson<{ to: string[]; subject: string }>(message);
    const fits = ([address]: string[]) => mail.to.includes(address);
    const request = { to: mail.to, subject: mail.subject };
    this.answer("mail", request, () => this.world.scripted("mail", fits) ?? DONE);
    this.run.mails.push({ ...mail, attachments: attachments.map(({ name }) => name) });
  }

  #cache(): Host["cache"] {
    const { world } = this;
    const store = (...values: Parameters<World["store"]>): Answer => {
      world.store(...values);
      return DONE;
    };
    const increment = (namespace: string, key: string, by: bigint, ttlMs: bigint): Answer => {
      const old = world.cached(namespace, key);
      const sum = /^-?\d+$/.test(old?.json ?? "0") ? BigInt(old?.json ?? 0) + by : undefined;
      if (sum === undefined || BigInt.asIntN(64, sum) !== sum) {
        const message = "the entry is not a whole number, or would overflow";
        return { error: { kind: "permanent", message } };
      }
      world.store(namespace, key, `${sum}`, old ? old.expires - world.now : Number(ttlMs));
      return { ok: sum };
    };
    return {
      get: (namespace, key) =>
        this.answer("cache.get", { namespace, key }, () => ({
          ok: world.cached(namespace, key)?.json ?? null,
        })),
      set: (namespace, key, json, ttlMs) =>
        this.answer("cache.set", { namespace, key }, () =>
          store(namespace, key, json, Number(ttlMs)),
        ),
      delete: (namespace, key) =>
        this.answer("cache.delete", { namespace, key }, () => store(namespace, key, "", 0)),
      increment: (namespace, key, by, ttlMs) =>
        this.answer("cache.increment", { namespace, key }, () =>
          increment(namespace, key, by, ttlMs),
        ),
    };
  }

  #once(): Host["once"] {
    const { world, run } = this;
    return {
      recall: (key) => {
        const stored = () => ({ ok: world.steps.get(key) ?? null });
        const kept = this.answer<string | null>("once.recall", { key }, stored);
        if (kept === null) world.held.startStep(key);
        return kept;
      },
      keep: (key, json) => {
        this.answer("once.keep", { key }, () => DONE);
        world.steps.set(key, json);
        world.held.finishStep(key);
        world.noteFinishedStep(key, run);
      },
    };
  }
}
