// What becomes of runs when the program or the binary ends.

import assert from "node:assert/strict";
import fs from "node:fs";

import { Client, run } from "tollrun";

import { eventually, newSleeper, test } from "./user.js";

test("a finished script exits and leaves nothing", async ({ shell, script }) => {
  const [job, sleeper] = [newSleeper(), newSleeper()];
  const program = script(`
    const shell = await Session.open();
    await shell.run("${job.command} &");
    await shell.start("${sleeper.command}", { id: "it" });
    process.stdin.resume();`);
  await eventually(() => job.runs() && sleeper.runs());
  program.stdin.end();
  assert.deepEqual(await program.ended, ["", "", [0, null]]);
  assert.equal((await shell.wait("it")).outcome, "cancelled");
  await eventually(() => !job.runs());
});

test("a script lives for as long as it waits", async ({ script }) => {
  const program = script(`
    const started = await (await Client.open()).start("sleep 0.2; echo a; sleep 0.2");
    for await (const { data } of started) process.stdout.write(data);
    console.log((await started.wait()).outcome, (await run("sleep 0.2")).outcome);`);
  assert.deepEqual(await program.ended, ["a\nexited exited\n", "", [0, null]]);
});

for (const signal of ["SIGINT", "SIGKILL"]) {
  test(`after ${signal}, a script leaves only what it detached`, async ({ shell, script }) => {
    const sleeper = newSleeper();
    const program = script(`
      const shell = await Session.open();
      await (await shell.start("until [ -e go ]; do sleep 0.01; done", { id: "detached" })).detach();
      await shell.run("${sleeper.command}", { id: "attached" });`);
    await eventually(sleeper.runs);
    process.kill(-program.pid, signal);
    await program.ended;
    assert.equal((await shell.wait("attached")).outcome, "cancelled");
    fs.writeFileSync("go", "");
    assert.equal((await shell.wait("detached")).exitCode, 0);
  });
}

test("a binary that dies is an error for each call", async ({ shell }) => {
  const children = () => fs.readFileSync(`/proc/self/task/${process.pid}/children`, "utf8").trim().split(" ");
  const [before, client, sleeper] = [children(), await Client.open(), newSleeper()];
  const ended = { name: "TollrunError", code: "ended", message: /has ended with SIGKILL/ };
  const running = assert.rejects(client.run(sleeper.command, { id: "it" }), ended);
  await eventually(sleeper.runs);
  process.kill(Number(children().find((pid) => !before.includes(pid))), "SIGKILL");
  await running;
  await assert.rejects(client.run("true"), ended);
  await client.close();
  assert.equal((await shell.wait("it")).outcome, "unknown");
});

test("a binary that cannot start says why", async ({ script }) => {
  const attempt = `await run("true").catch((error) => console.log(error.message));`;
  const program = script(`
    process.env.TOLLRUN_SYNC = "often"; ${attempt}
    process.env.TOLLRUN_BINARY = "/no/such/file"; ${attempt}
    delete process.env.TOLLRUN_BINARY; Object.defineProperty(process, "platform", { value: "darwin" }); ${attempt}`);
  assert.match((await program.ended)[0], /TOLLRUN_SYNC.*\n.*cannot be started.*\n.*Linux on x86-64 and arm64.*darwin/);
  assert.equal((await run("true")).outcome, "exited");
});
