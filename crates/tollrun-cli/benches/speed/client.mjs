// For each line of input, times that many calls in a session. At the end of the input, it streams 1 GiB.

import assert from "node:assert";
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";

import { Session } from "../../node/dist/index.js";

const peakKib = () => readFileSync("/proc/self/status", "utf8").match(/VmHWM:\s*(\d+)/)[1];

const shell = await Session.open();
for await (const line of createInterface({ input: process.stdin })) {
  const times = [];
  while (times.length < Number(line)) {
    const began = performance.now();
    assert(!(await shell.run(["/bin/sh", "-c", "true"])).failed);
    times.push((performance.now() - began) / 1000);
  }
  console.log(times.join("\n"));
}
const before = peakKib();
let bytes = 0;
for await (const { data } of await shell.start("head -c 1G /dev/zero")) bytes += data.length;
console.log(`${bytes} ${before} ${peakKib()}`);
await shell.close();
