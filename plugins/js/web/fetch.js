// `fetch`, over the `http` import. The body comes as it is read.

import { perform } from "../calls.js";
import { readerOf } from "../pipes.js";
import { Request, Response } from "./messages.js";

/** The host's own limit on waiting, which `AbortSignal.timeout` can lengthen. */
const USUAL_TIMEOUT_MS = 60_000;

/** @param {Request | URL | string} input @param {RequestInit} [options] */
export async function fetch(input, options) {
  const request = new Request(input, options);
  const { method, url, signal, redirect } = request;
  if (redirect !== "follow") {
    throw new TypeError(
      `A plugin's fetch always follows redirects. Remove redirect: "${redirect}".`,
    );
  }
  const body = request._hasBody ? await request.bytes() : undefined;
  const timeoutMs = Math.max(/** @type {any} */ (signal)._timeoutMs ?? 0, USUAL_TIMEOUT_MS);
  const sent = { method, url, headers: [...request.headers], body, timeoutMs };
  const head = await perform("http.open", [sent], signal);

  const reader = readerOf(head.body, signal);
  const isEmpty = method === "HEAD" || [204, 205, 304].includes(head.status);
  if (isEmpty) reader.close();
  const response = new Response(isEmpty ? null : reader, head);
  const redirected = head.url.split("#")[0] !== url.split("#")[0];
  return Object.assign(response, { type: "basic", url: head.url, redirected });
}
