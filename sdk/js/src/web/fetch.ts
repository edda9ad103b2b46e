// fetch, on the host's transfers. The host checks the grant, follows redirects and decompresses.

import { Coder } from "../coder.ts";
import type { Head } from "../host.ts";
import { closedEarly, Transfer, TransferError } from "../sandbox/transfer.ts";
import { binaryOf } from "../sandbox/utf8.ts";
import { Body, bodyOf } from "./body.ts";
import { receivedHeaders } from "./headers.ts";
import { Request, type RequestInit, signalOf } from "./request.ts";
import { BODILESS, REDIRECTS, type Response, responseOf } from "./response.ts";
import { percentDecode } from "./search-params.ts";
import { STATUS_TEXTS } from "./status.ts";
import type { ByteSource } from "./streams.ts";

/** Libraries know a network fault by this very message, so the reason goes in the cause. */
function fetchFailed(cause: unknown): TypeError {
  return new TypeError("fetch failed", { cause });
}

function causeOf(error: TransferError): Error {
  if (!closedEarly(error)) return error;
  return Object.assign(error, { name: "SocketError", code: "UND_ERR_SOCKET" });
}

function fetchData(url: string): Response {
  const [, type, base64, text] = /^data:([^,]*?)(; *base64)?,(.*)$/is.exec(url) ?? [];
  try {
    if (text === undefined) throw new Error("the data: URL has no comma");
    const plain = percentDecode(text);
    const bytes = base64 ? Uint8Array.fromBase64(binaryOf(plain)) : plain;
    const contentType = type.replace(/^;/, "text/plain;") || "text/plain;charset=US-ASCII";
    const headers = receivedHeaders([["content-type", contentType]]);
    return responseOf({ type: "basic", url, statusText: "OK" }, headers, new Body(bytes));
  } catch (error) {
    throw fetchFailed(error);
  }
}

/** Sends a piece only when the host has taken the one before. */
async function upload(source: ByteSource, transfer: Transfer): Promise<void> {
  try {
    for (let piece = await source.read(); piece; piece = await source.read()) {
      await transfer.write(piece);
      if (transfer.closed) return source.close(undefined);
    }
    await transfer.write(null);
  } catch (error) {
    source.close(error);
    transfer.close(fetchFailed(error));
  }
}

function start(request: Request, url: string): Transfer {
  const headers = [...request.headers];
  if (!headers.some((header) => header[0] === "accept")) headers.push(["accept", "*/*"]);
  const content = bodyOf(request)?.take() ?? new Uint8Array();
  const whole = content instanceof Uint8Array ? content : null;
  const options = { follow_redirects: request.redirect === "follow" };
  const transfer = new Transfer(request.method, url, headers, whole, options);
  if (!(content instanceof Uint8Array)) void upload(content, transfer);
  return transfer;
}

/** `done` is called when the body has ended in any way. */
function download(transfer: Transfer, done: () => void): ByteSource {
  const pass = (piece: Uint8Array | null) => {
    if (!piece) done();
    return piece;
  };
  const fail = (error: unknown) => {
    done();
    if (!(error instanceof TransferError)) throw error;
    throw new TypeError("terminated", { cause: causeOf(error) });
  };
  return {
    read: () => transfer.read().then(pass, fail),
    close(reason) {
      done();
      transfer.close(reason);
    },
  };
}

/** Only the strongest kind of hash in `integrity` counts. */
async function checkIntegrity(response: Response, integrity: string): Promise<void> {
  const hashes = [...integrity.matchAll(/(sha256|sha384|sha512)-([\w+/=-]+)/g)];
  const strongest = hashes
    .map(([, kind]) => kind)
    .sort()
    .at(-1);
  if (!strongest) return;
  const digest = new Coder(strongest).feed(await response.clone().bytes(), true).toBase64();
  if (!hashes.some(([, , given]) => given === digest)) {
    throw fetchFailed(new Error("integrity mismatch"));
  }
}

export async function fetch(input: unknown, init?: RequestInit): Promise<Response> {
  const request = new Request(input, init);
  const signal = signalOf(request);
  if (signal?.aborted) throw signal.reason;
  const url = request.url.split("#", 1)[0];
  if (url.startsWith("data:")) return fetchData(url);
  const isHttp = url.startsWith("https:") || url.startsWith("http:");
  if (!isHttp) throw fetchFailed(new Error("unknown scheme"));

  const transfer = start(request, url);
  const abort = () => transfer.close(signal?.reason);
  const done = () => signal?.removeEventListener("abort", abort);
  signal?.addEventListener("abort", abort);

  let head: Head;
  try {
    head = await transfer.head;
  } catch (error) {
    done();
    throw error instanceof TransferError ? fetchFailed(causeOf(error)) : error;
  }
  const { status } = head;
  const source = download(transfer, done);
  if (request.redirect === "error" && REDIRECTS.includes(status)) {
    source.close(undefined);
    throw fetchFailed(new Error("unexpected redirect"));
  }

  const bodiless = request.method === "HEAD" || BODILESS.includes(status);
  if (bodiless) done();
  const response = responseOf(
    {
      type: "basic",
      url: head.url,
      redirected: head.url !== url,
      status,
      statusText: STATUS_TEXTS[status] ?? "",
    },
    receivedHeaders(head.headers),
    bodiless ? null : new Body(source),
  );
  if (request.integrity) await checkIntegrity(response, request.integrity);
  return response;
}
