/*
 * Opens a page in headless Chromium, and takes steps in it: node browse.js URL STEP...
 *   key=NAME     presses a key
 *   type=TEXT    types into whatever has the focus
 *   shot=FILE    saves a picture of what is in view
 *   anything else is JavaScript, whose value is printed. $ and $$ find elements.
 * Fails if the page logs an error, or asks for anything but its own address.
 */
"use strict";
const { spawn } = require("child_process");
const fs = require("fs");

const [url, ...steps] = process.argv.slice(2);
const profile = fs.mkdtempSync(`${require("os").tmpdir()}/browse-`);
const browser = spawn("chromium", ["--headless", "--no-sandbox", "--disable-gpu", "--remote-debugging-pipe", "--disable-background-networking",
  "--disable-component-update", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", `--user-data-dir=${profile}`],
{ stdio: ["ignore", "ignore", "ignore", "pipe", "pipe"] });
const waiting = new Map(), faults = [];
let lastId = 0, sessionId, unread = "", isDone = false;

function send(method, params = {}) {
  browser.stdio[3].write(`${JSON.stringify({ id: ++lastId, method, params, sessionId })}\0`);
  return new Promise(resolve => waiting.set(lastId, resolve));
}

function receive({ id, result, method, params }) {
  if (waiting.has(id || method)) waiting.get(id || method)(result);
  if (method === "Runtime.exceptionThrown" || (method === "Log.entryAdded" && params.entry.level === "error") ||
      (method === "Runtime.consoleAPICalled" && params.type === "error") ||
      (method === "Network.requestWillBeSent" && !params.request.url.startsWith(url) && !params.request.url.startsWith("data:"))) {
    faults.push(JSON.stringify(params));
  }
}

async function take(step) {
  const [, verb, rest] = step.match(/^(key|type|shot)=(.*)$/s) || [];
  if (verb === "key") {
    await send("Input.dispatchKeyEvent", { type: "keyDown", key: rest, text: rest === "Enter" ? "\r" : "", windowsVirtualKeyCode: { Tab: 9, Enter: 13 }[rest] });
  } else if (verb === "type") {
    await send("Input.insertText", { text: rest });
  } else if (verb === "shot") {
    fs.writeFileSync(rest, Buffer.from((await send("Page.captureScreenshot")).data, "base64"));
  } else {
    const answer = await send("Runtime.evaluate", { expression: step, includeCommandLineAPI: true, awaitPromise: true, returnByValue: true });
    if (answer && answer.exceptionDetails) faults.push(answer.exceptionDetails.exception.description);
    else if (answer && answer.result.value !== undefined) console.log(answer.result.value);
  }
}

async function main() {
  const { targetId } = await send("Target.createTarget", { url: "about:blank" });
  ({ sessionId } = await send("Target.attachToTarget", { targetId, flatten: true }));
  await Promise.all(["Page", "Runtime", "Log", "Network"].map(domain => send(`${domain}.enable`)));
  await send("Emulation.setDeviceMetricsOverride", { width: 1400, height: Number(process.env.HEIGHT || 900), deviceScaleFactor: 1, mobile: false });
  await Promise.all([new Promise(resolve => waiting.set("Page.loadEventFired", resolve)), send("Page.navigate", { url })]);
  for (const step of steps) await take(step);
  faults.forEach(fault => console.error(fault));
  isDone = true;
  sessionId = undefined;
  send("Browser.close");
}

browser.stdio[4].setEncoding("utf8").on("data", text => {
  const messages = (unread + text).split("\0");
  unread = messages.pop();
  messages.map(message => JSON.parse(message)).forEach(receive);
});
browser.on("exit", () => {
  fs.rmSync(profile, { recursive: true, force: true, maxRetries: 5 });
  process.exit(isDone && !faults.length ? 0 : 1);
});
main();
