import assert from "node:assert/strict";
import fs from "node:fs";

import { Client, Session, run } from "tollrun";

import { commandLines, eventually, newSleeper, test } from "./user.js";

const ASK = { commands: { ask: ["touch"] } };

test("text is for a shell, and an array is not", async () => {
  assert.equal((await run("echo $((1 + 1))")).tail, "2\n");
  assert.equal((await run(["echo", "$((1 + 1))", "é"])).tail, "$((1 + 1)) é\n");
});

test("a failure, a denial and a timeout are results", async ({ root }) => {
  const { outcome, exitCode, sandbox, denials } = await run("touch ../outside");
  assert.deepEqual([outcome, exitCode, sandbox, denials[0].target], ["exited", 1, "full", `${root}/outside`]);
  assert.equal((await run("rm x", { policy: { commands: { deny: ["rm"] } } })).outcome, "denied");
  assert.equal((await run("sleep 40", { timeout: 50 })).outcome, "timeout");
  assert.equal((await run("true", { timeout: Infinity })).outcome, "exited");
});

test("an id runs once", async () => {
  const [first, second] = [await run("echo $RANDOM$RANDOM", { id: "a" }), await run("echo $RANDOM$RANDOM", { id: "a" })];
  assert.deepEqual([second.replayed, second.tail], [true, first.tail]);
});

test("a session keeps its directory and variables, and takes many calls at once", async ({ shell }) => {
  await shell.run("mkdir web && cd web && export A=1");
  const numbers = [...Array(20).keys()];
  const done = await Promise.all(numbers.map((number) => shell.run(`echo \${PWD##*/} $A ${number}`)));
  assert.deepEqual(done.map((it) => it.tail), numbers.map((number) => `web 1 ${number}\n`));
});

test("a named session outlasts its client until it is ended", async () => {
  const first = await Session.open({ name: "dev" });
  await first.run("export A=kept");
  await first.close();
  const second = await Session.open({ name: "dev" });
  const { tail } = await second.run("echo $A");
  await second.end();
  await second.close();
  assert.equal(tail, "kept\n");
});

test("a secret is in no command line and no output", async ({ shell }) => {
  const secret = `made-up-${process.pid}-value`;
  const started = await shell.start("echo $TOKEN; read -r", { secrets: { TOKEN: secret }, openStdin: true });
  await started.waitFor({ input: true });
  assert(!commandLines().some((line) => line.includes(secret)));
  await started.send("\n");
  assert.match((await started.wait()).tail, /TOKEN/);
  assert(!(await shell.read(started.id)).includes(secret));
});

test("input and output keep every byte", async ({ shell }) => {
  const data = Buffer.alloc(5 << 20, Buffer.from([...Array(256).keys()]));
  assert(data.equals(await shell.read((await shell.run(["cat"], { stdin: data })).id)));
});

test("output comes while the command runs, with its streams apart", async ({ shell }) => {
  const [started, seen] = [await shell.start("echo out; read -r; echo err >&2", { openStdin: true }), []];
  for await (const { stream, data } of started) {
    seen.push(`${stream} ${data}`);
    if (stream === "stdout") await started.send("\n");
  }
  assert.deepEqual(seen, ["stdout out\n", "stderr err\n"]);
});

test("a reader that stalls or leaves holds nothing else up", async ({ shell }) => {
  const { id } = await shell.run("head -c 20M /dev/zero");
  const chunks = shell.stream(id);
  await chunks.next();
  assert.equal((await shell.run("echo free")).tail, "free\n");
  await chunks.return();
  assert.equal((await shell.read(id)).length, 20 << 20);
});

test("a terminal can be typed into and looked at", async ({ shell }) => {
  const started = await shell.start("read -p 'Name: ' name; echo hello, $name; sleep 60", { tty: true });
  await started.waitFor({ input: true });
  await started.send("Ada", { keys: ["enter"] });
  assert(await started.waitFor("hello"));
  assert.match(await shell.screen(started.id), /^Name: Ada\nhello, Ada/);
  await assert.rejects(started.wait({ timeout: 20 }), { name: "TimeoutError" });
  assert.deepEqual((await shell.runs({ running: true })).map((it) => it.id), [started.id]);
  await started[Symbol.asyncDispose]();
  assert.equal((await started.wait()).outcome, "cancelled");
});

test("queries, changes and undo", async ({ shell }) => {
  fs.writeFileSync("notes", "old\n");
  const { id, changes } = await shell.run("echo new >notes; seq 100");
  assert.deepEqual(await shell.query(id, { grep: "^50$" }), { text: "50:50\n", truncated: false });
  assert.match(await shell.narrate(id), /notes/);
  assert.deepEqual([changes.paths, await shell.changes(id)], [["notes"], [{ path: "notes", change: "modified" }]]);
  assert((await shell.diff(id)).includes("-old\n+new\n"));
  await assert.rejects(shell.undo(id, { paths: [] }), /^TypeError: paths: /);
  await shell.undo(id);
  assert.equal(fs.readFileSync("notes", "utf8"), "old\n");
  await assert.rejects(shell.show("never-ran"), { name: "TollrunError", code: "notFound" });
});

test("only true approves", async () => {
  const approve = async (question) => question.command.shell === "touch a";
  assert.equal((await run("touch a", { policy: ASK, approve })).outcome, "exited");
  for (const other of [undefined, approve, () => "yes", () => Promise.reject(new Error("an expected warning"))]) {
    assert.equal((await run("touch b", { policy: ASK, approve: other })).outcome, "denied");
  }
});

test("an abort rejects once the command has stopped", async ({ shell }) => {
  const ways = {
    alone: (command, options) => run(command, options),
    session: (command, options) => shell.run(command, options),
    wait: async (command, { id, signal }) => await (await shell.start(command, { id })).wait({ signal }),
    timed: async (command, { id, signal }) =>
      await (await shell.start(`trap "" TERM; ${command}`, { id })).wait({ signal, timeout: 60_000 }),
  };
  for (const [id, way] of Object.entries(ways)) {
    const [sleeper, controller] = [newSleeper(), new AbortController()];
    const rejected = assert.rejects(way(sleeper.command, { id, signal: controller.signal }), { name: "AbortError" });
    await eventually(sleeper.runs);
    controller.abort();
    await rejected;
    assert.deepEqual([sleeper.runs(), (await shell.show(id)).outcome], [false, "cancelled"]);
  }
  await assert.rejects(shell.run("touch ran", { signal: AbortSignal.abort() }), { name: "AbortError" });
  assert(!fs.existsSync("ran"));
});

test("a wrong argument names itself, and nothing runs", async () => {
  const cases = [
    ["timeout", 0],
    ["timeout", NaN],
    ["timeout", "soon"],
    ["timout", 1],
    ["command", "true"],
    ["openStdin", "yes"],
    ["env", { A: 1 }],
    ["env", { A: "\udcff" }],
    ["env", new Map([["A", "1"]])],
    ["env", { A: "x".repeat(9 << 20) }],
    ["secrets", { A: undefined }],
    ["secrets", "hunter2"],
    ["stdin", 5],
    ["signal", "SIGTERM"],
    ["workspace", "missing"],
    ["policy", { commands: { deny: new Set(["rm"]) } }],
    ["policy", { netwrok: {} }],
    ["approve", true],
    ["stateDir", 5],
  ];
  for (const [name, value] of cases) {
    const isRight = (it) => it instanceof TypeError && it.message.startsWith(`${name}: `) && !/hunter2/.test(it.message);
    await assert.rejects(run("touch ran", { [name]: value }), isRight, name);
  }
  for (const command of [undefined, [], [1]]) await assert.rejects(run(command), /^TypeError: command: /);
  assert.throws(() => new Session({ workspace: "." }), /Session\.open/);
  await assert.rejects(Client.open({ name: "dev" }), /^TypeError: name: /);
  assert(!fs.existsSync("ran"));
});
