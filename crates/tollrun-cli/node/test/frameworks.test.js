import assert from "node:assert/strict";
import fs from "node:fs";

import { generateText, stepCountIs } from "ai";
import { MockLanguageModelV3 } from "ai/test";
import { createBashTool } from "bash-tool";
import { shellTool } from "tollrun/ai";
import { bashToolOptions } from "tollrun/bash-tool";

import { eventually, newSleeper, test } from "./user.js";

/** Has a model make these calls one after the other, and gives the result that it is shown for each. */
async function whatTheModelSees(tools, calls, abortSignal) {
  const usage = { inputTokens: { total: 1 }, outputTokens: { total: 1 } };
  const step = (content, unified) => ({ content: [content], finishReason: { unified }, usage, warnings: [] });
  const steps = calls.map(([toolName, input], number) =>
    step({ type: "tool-call", toolCallId: `call${number}`, toolName, input: JSON.stringify(input) }, "tool-calls"),
  );
  const model = new MockLanguageModelV3({
    doGenerate: async () => steps.shift() ?? step({ type: "text", text: "done" }, "stop"),
  });
  await generateText({ model, tools, prompt: "go", stopWhen: stepCountIs(20), abortSignal });
  const results = model.doGenerateCalls.at(-1).prompt.filter((message) => message.role === "tool");
  return results.map((message) => message.content[0].output);
}

test("the AI SDK's tool keeps state, and tells of a denial and a timeout", async ({ shell }) => {
  const [, kept, denied, late] = await whatTheModelSees({ shell: shellTool(shell) }, [
    ["shell", { command: "export A=kept" }],
    ["shell", { command: "echo $A" }],
    ["shell", { command: "touch ../outside" }],
    ["shell", { command: "sleep 60", timeoutSeconds: 0.05 }],
  ]);
  assert.match(kept.value, /kept\n$/);
  assert.match(denied.value, /filesystem\.allow_write/);
  assert.match(late.value, /time/i);
});

test("aborting the generation stops the command", async ({ shell }) => {
  const [sleeper, controller] = [newSleeper(), new AbortController()];
  const calls = [["shell", { command: sleeper.command }]];
  const generation = whatTheModelSees({ shell: shellTool(shell) }, calls, controller.signal).catch(() => undefined);
  await eventually(sleeper.runs);
  controller.abort();
  await generation;
  assert(!sleeper.runs());
});

test("bash-tool works on the workspace's files", async ({ shell }) => {
  const { tools } = await createBashTool({ ...bashToolOptions(shell), files: { "given/a": "given\n" } });
  const [, , ran, read] = await whatTheModelSees(tools, [
    ["writeFile", { path: "sub/-it's $A.txt", content: "written\n" }],
    ["bash", { command: "export A=kept" }],
    ["bash", { command: "cat given/a; echo $A >&2; exit 3" }],
    ["readFile", { path: "sub/-it's $A.txt" }],
  ]);
  assert.deepEqual(ran.value, { stdout: "given\n", stderr: "kept\n", exitCode: 3 });
  assert.deepEqual([read.value.content, fs.readFileSync("sub/-it's $A.txt", "utf8")], ["written\n", "written\n"]);
});

test("bash-tool's file transfers obey the policy", async ({ root, shell }) => {
  fs.mkdirSync(`${root}/home/.ssh`);
  fs.writeFileSync(`${root}/home/.ssh/key`, "secret");
  fs.symlinkSync(`${root}/home/.ssh/key`, "link");
  const [ran, ...transfers] = await whatTheModelSees((await createBashTool(bashToolOptions(shell))).tools, [
    ["bash", { command: "touch ../outside" }],
    ["readFile", { path: "../home/.ssh/key" }],
    ["readFile", { path: "link" }],
    ["writeFile", { path: "link", content: "x" }],
    ["writeFile", { path: "../outside", content: "x" }],
  ]);
  assert.match(ran.value.stderr, /filesystem\.allow_write/);
  for (const { type, value } of transfers) assert.match(`${type} ${value}`, /^error-text tollrun: \[sandbox\] denied/);
  assert.deepEqual([fs.existsSync(`${root}/outside`), fs.readFileSync("link", "utf8")], [false, "secret"]);
});
