// Sends what `fetch` and node:http ask for to the running attempt. Both are replaced on import, and
// for good, since a package may keep what it finds when it loads. Between attempts they are real.

import { STATUS_CODES } from "node:http";
import { syncBuiltinESMExports } from "node:module";
import { setImmediate } from "node:timers/promises";
import { ClientRequestInterceptor } from "@mswjs/interceptors/ClientRequest";
import { type Failure, failureOf } from "../host.ts";
import type { Attempt } from "./attempt.ts";
import { isCutOff } from "./cutoff.ts";

const BODILESS = [204, 205, 304];

let running: Attempt | undefined;
const inFlight = new Set<Promise<unknown>>();

export function routeRequestsTo(attempt: Attempt | undefined): void {
  running = attempt;
}

/** As in the sandbox, requests that the handler did not await are still answered. */
export async function finishRequests(): Promise<void> {
  do {
    await Promise.allSettled(inFlight);
    await setImmediate();
  } while (inFlight.size > 0);
}

/** For code whose attempt was cut off. A failure could start a loop of retries. */
function noAnswerEver(): Promise<never> {
  return new Promise(() => {});
}

function brokenStream(start: Uint8Array, { message }: Failure): ReadableStream<Uint8Array> {
  return new ReadableStream({
    start: (controller) => controller.enqueue(start),
    pull: (controller) => controller.error(new TypeError("terminated", { cause: Error(message) })),
  });
}

async function respond(attempt: Attempt, request: Request): Promise<Response> {
  request.signal.throwIfAborted();
  const [url] = request.url.split("#");
  const sent = new Uint8Array(await request.arrayBuffer());
  const answer = attempt.send(request.method, url, [...request.headers], sent);
  const { status, headers, body, broken } = answer;
  const content = broken ? brokenStream(body, broken) : body;
  const init = { status, statusText: STATUS_CODES[status], headers };
  const response = new Response(BODILESS.includes(status) ? null : content, init);
  return Object.defineProperties(response, {
    url: { value: answer.url },
    redirected: { value: answer.url !== url },
  });
}

function track(response: Promise<Response>): Promise<Response> {
  inFlight.add(response);
  return response.finally(() => inFlight.delete(response));
}

const realFetch = globalThis.fetch;

globalThis.fetch = async function fetch(input, init) {
  if (isCutOff()) return noAnswerEver();
  if (!running || String(input).startsWith("data:")) return realFetch(input, init);
  try {
    return await track(respond(running, new Request(input, init)));
  } catch (cause) {
    if (isCutOff()) return noAnswerEver();
    throw failureOf(cause) ? new TypeError("fetch failed", { cause }) : cause;
  }
};

const interceptor = new ClientRequestInterceptor();
interceptor.apply();
interceptor.on("request", async ({ request, controller }) => {
  if (isCutOff()) return noAnswerEver();
  if (!running) return;
  try {
    controller.respondWith(await track(respond(running, request)));
  } catch (error) {
    if (isCutOff()) return noAnswerEver();
    controller.errorWith(error as Error);
  }
});
syncBuiltinESMExports();
