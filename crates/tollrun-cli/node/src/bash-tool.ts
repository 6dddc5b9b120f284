/**
 * A sandbox for the package `bash-tool`.
 *
 * ```js
 * const { tools } = await createBashTool(bashToolOptions(await Session.open()));
 * ```
 *
 * @module
 */

import { constants } from "node:os";
import { posix } from "node:path";

import type { Client } from "./client.js";
import type { Completion } from "./completion.js";
import { TollrunError } from "./errors.js";
import type { StreamName } from "./types.js";

/** No more of one stream is held. bash-tool itself shows a model far less. */
const MOST_OUTPUT_BYTES = 4 << 20;
const MOST_FILE_BYTES = 256 << 20;
const STATUSES: Record<string, number> = { timeout: 124, denied: 126 };
const FAILED = 125;

/** What bash-tool asks of a sandbox. */
export interface BashToolSandbox {
  executeCommand(command: string): Promise<{ stdout: string; stderr: string; exitCode: number }>;
  readFile(path: string): Promise<string>;
  writeFiles(files: { path: string; content: string | Uint8Array }[]): Promise<void>;
}

/**
 * Gives the options for `createBashTool` that have it work in `shell`, on the workspace's real files. Reading and
 * writing a file are commands there too, so the policy holds for them.
 */
export function bashToolOptions(shell: Client): { sandbox: BashToolSandbox; destination: string } {
  // An absolute path cannot be taken for an option.
  const absolute = (path: string): string => posix.resolve(shell.workspace, path);
  const sandbox: BashToolSandbox = {
    async executeCommand(command) {
      const done = await shell.run(command, { split: true, tail: 0 });
      const [stdout, stderr] = await Promise.all([readSome(shell, done, "stdout"), readSome(shell, done, "stderr")]);
      // bash-tool cuts a long text's end off, so the notes come first.
      return { stdout, stderr: notes(done) + stderr, exitCode: exitStatus(done) };
    },

    async readFile(path) {
      // One byte more than the limit tells that the file is over it, and a device that never ends is over it too.
      const done = succeeded(await shell.run(["head", "-c", String(MOST_FILE_BYTES + 1), absolute(path)], { split: true }));
      if (done.outputBytes > MOST_FILE_BYTES) throw new TollrunError("failed", `${path} is over 256 MiB; read a part`);
      return (await shell.read(done.id, { stream: "stdout" })).toString();
    },

    async writeFiles(files) {
      for (const directory of new Set(files.map(({ path }) => posix.dirname(absolute(path))))) {
        succeeded(await shell.run(["mkdir", "-p", directory]));
      }
      for (const { path, content } of files) {
        succeeded(await shell.run(["dd", "bs=64k", `of=${absolute(path)}`], { stdin: content }));
      }
    },
  };
  return { sandbox, destination: shell.workspace };
}

async function readSome(shell: Client, done: Completion, stream: StreamName): Promise<string> {
  const pieces = [];
  let bytes = 0;
  for await (const { data } of done.outputBytes > 0 ? shell.stream(done.id, { stream }) : []) {
    pieces.push(data);
    bytes += data.length;
    if (bytes > MOST_OUTPUT_BYTES) return `${Buffer.concat(pieces, MOST_OUTPUT_BYTES).toString()}\n[the rest is left out]\n`;
  }
  return Buffer.concat(pieces).toString();
}

function succeeded(done: Completion): Completion {
  if (done.failed) throw new TollrunError("failed", (notes(done) + done.tail).trim());
  return done;
}

/** What a model needs to hear and the output does not say, such as which rule has stopped the command. */
function notes({ outcome, reason, killedBy, diagnostics, durationMs }: Completion): string {
  const detail = outcome === "timeout" ? `the command was stopped after ${(durationMs / 1000).toFixed(1)} s` : reason;
  const ending = outcome === "exited" ? [] : [[outcome, detail ?? killedBy].filter(Boolean).join(": ")];
  return [...ending, ...diagnostics.filter((note) => note !== reason)].map((note) => `tollrun: ${note}\n`).join("");
}

/** The status that the command line would have. It is 0 only if the command has succeeded. */
function exitStatus({ outcome, exitCode, killedBy }: Completion): number {
  if (outcome === "exited" && exitCode !== null) return exitCode;
  const signal = (constants.signals as Record<string, number>)[killedBy ?? ""];
  return outcome === "killed" && signal ? 128 + signal : (STATUSES[outcome] ?? FAILED);
}
