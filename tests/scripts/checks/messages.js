// `Headers`, `Request`, `Response`, and what their bodies are made of.

import assert from "node:assert/strict";

const headers = new Headers([
  ["B", " 1 "],
  ["a", "x"],
  ["b", "2"],
  ["Set-Cookie", "c"],
  ["set-cookie", "d"],
]);
assert.equal([...headers].join(";"), "a,x;b,1, 2;set-cookie,c;set-cookie,d");
assert.throws(() => headers.set("a b", ""), TypeError);
assert.throws(() => headers.set("a", "b\r\nc: d"), TypeError);

const response = Response.json({ a: 1 }, { status: 404 });
const copy = response.clone();
assert.deepEqual(
  [copy.ok, copy.status, copy.headers.get("content-type")],
  [false, 404, "application/json"],
);
assert.deepEqual(
  [await response.json(), response.bodyUsed, copy.bodyUsed],
  [{ a: 1 }, true, false],
);
await assert.rejects(response.text(), TypeError);
const reader = copy.body.getReader();
assert.equal((await reader.read()).value.length, 7);
assert(copy.bodyUsed);
assert.deepEqual([new Response().body, await new Response().text()], [null, ""]);

const streamed = new Response(
  new Blob(["a", Uint8Array.of(98), new Blob(["cd"])]).slice(1).stream(),
);
assert.deepEqual(await Promise.all([streamed.clone().text(), streamed.text()]), ["bcd", "bcd"]);

const form = new FormData();
form.append('é"', "one\ntwo");
form.append("file", new Blob([Uint8Array.of(255, 13, 10)], { type: "image/png" }), "a.png");
const request = new Request("https://example.com", { method: "post", body: form });
const again = new Request(request.clone(), { headers: request.headers });
assert.deepEqual([again.url, again.method], ["https://example.com/", "POST"]);
const parsed = await again.formData();
const file = parsed.get("file");
assert.equal(parsed.get('é"'), "one\r\ntwo");
assert.deepEqual(
  [file.name, file.type, ...new Uint8Array(await file.arrayBuffer())],
  ["a.png", "image/png", 255, 13, 10],
);
assert.equal((await new Response(new URLSearchParams({ q: "a b" })).formData()).get("q"), "a b");
// oxlint-disable-next-line no-invalid-fetch-options
assert.throws(() => new Request("https://example.com", { body: "x" }), TypeError);
