// Runs the manual's JavaScript as it is written. The example with frameworks needs a model, and has tests of its own.

import assert from "node:assert/strict";
import fs from "node:fs";

import { test } from "./user.js";

/** The one block of the page that has these words. `script` does the importing. */
function example(page, words) {
  const text = fs.readFileSync(new URL(`../../../../${page}`, import.meta.url), "utf8");
  const blocks = [...text.matchAll(/^```js\n(.*?)^```$/gms)].map((match) => match[1]);
  const chosen = blocks.filter((block) => block.includes(words));
  assert.equal(chosen.length, 1);
  return chosen[0].replace(/^import .* from "tollrun";$/m, "");
}

test("the README's example", async ({ script }) => {
  const [printed] = await script(example("README.md", "git --version")).ended;
  assert.match(printed, /^exited 0 git version/);
});

test("the example of running a command", async ({ script }) => {
  fs.writeFileSync("Makefile", "test:\n\t@echo one failure; false\n");
  const [printed] = await script(example("docs/python-and-node.md", "make test")).ended;
  assert.match(printed, /^exited 2 one failure/);
});

test("the example of keeping a shell", async ({ script, shell }) => {
  fs.mkdirSync("web");
  assert.deepEqual(await script(example("docs/python-and-node.md", "cd web")).ended, ["", "", [0, null]]);
  assert.deepEqual((await shell.runs()).map((record) => record.exitCode), [0]);
});
