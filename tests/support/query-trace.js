// Loads a trace in Perfetto's trace processor and prints the rows of a query, as "a|b".
// Fails if the processor counted any fault while loading.
//   node query-trace.js ENGINE_DIRECTORY TRACE SQL
"use strict";
const fs = require("fs");
const vm = require("vm");

const [engineDirectory, tracePath, sql] = process.argv.slice(2);
const APPEND = 1, FINISH = 2, QUERY = 3;

function varint(value) {
  const bytes = [];
  for (; value > 127; value = Math.floor(value / 128)) bytes.push((value % 128) | 128);
  return Buffer.from([...bytes, value]);
}
const numberField = (id, value) => Buffer.concat([varint(id * 8), varint(value)]);
const bytesField = (id, bytes) => Buffer.concat([varint(id * 8 + 2), varint(bytes.length), bytes]);

function takeVarint(cursor) {
  let value = 0n;
  for (let shift = 0n; ; shift += 7n) {
    const byte = cursor.bytes[cursor.at++];
    value |= BigInt(byte & 127) << shift;
    if (byte < 128) return BigInt.asIntN(64, value);
  }
}

// The values of one length-prefixed field.
function fields(bytes, id) {
  const found = [];
  for (const cursor = { bytes, at: 0 }; cursor.at < bytes.length; ) {
    const tag = Number(takeVarint(cursor));
    const value = Number(takeVarint(cursor));
    if (tag % 8 !== 2) continue;
    if (tag >> 3 === id) found.push(bytes.subarray(cursor.at, cursor.at + value));
    cursor.at += value;
  }
  return found;
}

function cellsOf(batch) {
  const integers = { bytes: Buffer.concat(fields(batch, 2)), at: 0 };
  const doubles = Buffer.concat(fields(batch, 3));
  const strings = Buffer.concat(fields(batch, 5)).toString().split("\0");
  let doublesRead = 0;
  return [...Buffer.concat(fields(batch, 1))].map((type) => {
    if (type === 2) return takeVarint(integers);
    if (type === 3) return doubles.readDoubleLE(8 * doublesRead++);
    return type === 4 ? strings.shift() : "null";
  });
}

// The engine expects to be a web worker.
async function startEngine() {
  const worker = {
    location: { href: "" }, importScripts() {}, console: { ...console, log() {} },
    TextDecoder, performance, setTimeout, clearTimeout, crypto: require("crypto").webcrypto,
    WebAssembly, TypeError, RangeError, Uint8Array,
    XMLHttpRequest: class {
      open() {}
      send() { this.response = fs.readFileSync(`${engineDirectory}/trace_processor.wasm`); }
    },
  };
  worker.self = worker;
  vm.runInNewContext(fs.readFileSync(`${engineDirectory}/engine_bundle.js`, "utf8"), worker);
  await new Promise((resolve) => setTimeout(resolve, 100));

  let replies = [], sequence = 0;
  const port = { postMessage: (bytes) => replies.push(Buffer.from(bytes)) };
  worker.onmessage({ data: port });
  return (method, argument = Buffer.alloc(0)) => {
    const request = Buffer.concat([numberField(1, sequence++), numberField(2, method), argument]);
    replies = [];
    port.onmessage({ data: new Uint8Array(bytesField(1, request)) });
    return fields(Buffer.concat(replies), 1);
  };
}

function query(call, text) {
  const results = call(QUERY, bytesField(103, bytesField(1, Buffer.from(text)))).flatMap((reply) => fields(reply, 203));
  const error = results.flatMap((result) => fields(result, 2)).join("");
  if (error) throw new Error(error);
  const width = fields(results[0], 1).length;
  const cells = results.flatMap((result) => fields(result, 3)).flatMap(cellsOf);
  let rows = "";
  for (let i = 0; i < cells.length; i += width) rows += cells.slice(i, i + width).join("|") + "\n";
  return rows;
}

startEngine().then((call) => {
  const trace = fs.readFileSync(tracePath);
  for (let at = 0; at < trace.length; at += 1 << 22) call(APPEND, bytesField(101, trace.subarray(at, at + (1 << 22))));
  call(FINISH);
  const faults = query(call, `select name, value from stats where value > 0 and
    (severity != 'info' or name in ('tokenizer_skipped_packets', 'misplaced_end_event'))
    union all select 'unclosed slices', count(*) from slice where dur < 0 group by 1`);
  if (faults) throw new Error(`the trace has faults:\n${faults}`);
  process.stdout.write(query(call, sql));
});
