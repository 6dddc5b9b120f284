// Each test has a home, a workspace and a state directory of its own. `cargo test --test packages` runs them all.

import assert from "node:assert/strict";
import { spawn, spawnSync } from "node:child_process";
import { randomInt } from "node:crypto";
import { once } from "node:events";
import fs from "node:fs";
import { tmpdir } from "node:os";
import { text } from "node:stream/consumers";
import { test as plainTest } from "node:test";
import { setTimeout } from "node:timers/promises";

import { Session } from "tollrun";

/** The function gets the scratch directory as `root`, a `shell`, and `script`, which starts a Node program. */
export function test(name, work) {
  plainTest(name, { timeout: 120_000 }, async () => {
    const root = fs.realpathSync(fs.mkdtempSync(`${tmpdir()}/tollrun-node-`));
    for (const name of ["home", "workspace"]) fs.mkdirSync(`${root}/${name}`);
    for (const name of Object.keys(process.env)) {
      if (/^(XDG|TOLLRUN)_(?!BINARY)/.test(name)) delete process.env[name];
    }
    Object.assign(process.env, { HOME: `${root}/home`, TOLLRUN_STATE_DIR: `${root}/state` });
    process.chdir(`${root}/workspace`);

    const [shell, started] = [await Session.open(), []];
    const script = (source) => {
      const imports = `import { Client, Session, run } from ${JSON.stringify(import.meta.resolve("tollrun"))};`;
      // It has a process group of its own, as a terminal's foreground job has.
      const child = spawn(process.execPath, ["--input-type=module", "-e", imports + source], { detached: true });
      child.ended = Promise.all([text(child.stdout), text(child.stderr), once(child, "close")]);
      started.push(child);
      return child;
    };
    try {
      await work({ root, shell, script });
    } finally {
      for (const child of started) child.kill("SIGKILL");
      await shell.close();
      process.chdir("/");
      // An overlay leaves directories that their owner may not enter.
      spawnSync("chmod", ["-R", "u+rwX", root]);
      fs.rmSync(root, { recursive: true, maxRetries: 10 });
    }
  });
}

export function commandLines() {
  return fs.readdirSync("/proc").flatMap((pid) => {
    try {
      return [fs.readFileSync(`/proc/${pid}/cmdline`, "utf8").replaceAll("\0", " ").trim()];
    } catch {
      return [];
    }
  });
}

/** A command that sleeps, and that can be found from outside its sandbox. */
export function newSleeper() {
  const command = `sleep 600.${randomInt(2 ** 40)}`;
  return { command, runs: () => commandLines().includes(command) };
}

export async function eventually(condition) {
  for (const giveUpAt = Date.now() + 60_000; !condition(); await setTimeout(10)) assert(Date.now() < giveUpAt);
}
