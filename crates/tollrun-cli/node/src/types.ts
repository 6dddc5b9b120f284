/** What calls take and give, apart from the completion. An option that is `undefined` has its default. */

import type { Command, Completion } from "./completion.js";

/** Text is for a shell. An array is a program and its arguments, and no shell sees it. */
export type CommandLine = string | readonly string[];

/** Milliseconds, or text such as "15m". `Infinity` and "none" stand for no limit. */
export type Duration = number | string;

export type StreamName = "stdout" | "stderr";

export interface Abortable {
  /** Aborting ends the call, and any command that it has started. The call then rejects with the signal's reason. */
  signal?: AbortSignal | undefined;
}

/** Where commands run, and under which rules. */
export interface ClientOptions {
  /** The directory that commands start in and may write. By default it is the current one. */
  workspace?: string | undefined;
  /** A policy file, or the keys that it would have. By default it is the user's own, if there is one. */
  policy?: string | Record<string, unknown> | undefined;
  /** The tier, in place of the policy's. */
  sandbox?: "auto" | "full" | "landlock" | "none" | undefined;
  /** The program for commands that are text. By default it is bash, or else sh. */
  shell?: string | undefined;
  /** Where the record, the output and old content are kept. */
  stateDir?: string | undefined;
  /** Answers when the policy asks. Only `true` allows. */
  approve?: ((question: Question) => boolean | Promise<boolean>) | undefined;
}

export interface SessionOptions extends ClientOptions {
  /**
   * Makes it the session that `tollrun run --session NAME` has in this workspace. That one outlasts this program,
   * until it is ended or has been idle for long.
   */
  name?: string | undefined;
}

/** How one command runs. */
export interface RunOptions extends Abortable {
  /** By default it is the policy's, or five minutes. */
  timeout?: Duration | undefined;
  /** Where in the workspace it runs. */
  cwd?: string | undefined;
  /** Variables to set. Most of this process's own are not passed on. */
  env?: Record<string, string | undefined> | undefined;
  /** Variables whose values are kept out of all output and records. */
  secrets?: Record<string, string> | undefined;
  /** All of its input. By default it has none. */
  stdin?: string | Uint8Array | undefined;
  /** Keeps its input open, for `send`. */
  openStdin?: boolean | undefined;
  /** Gives it a terminal, for `send`. Text such as "120x40" also gives the size. */
  tty?: boolean | string | undefined;
  /** Runs it at most once under this id. A repeat gets the first one's completion. */
  id?: string | undefined;
  /** Lets the id run again if its outcome is unknown. */
  idempotent?: boolean | undefined;
  /** How many characters of the output's end the completion has. */
  tail?: number | undefined;
  /** Keeps stdout and stderr apart in the stored output. `start` does so by default. */
  split?: boolean | undefined;
  /** Runs it in a disposable checkout of this git revision. */
  at?: string | undefined;
  /** Ignored directories, such as "node_modules", to copy into that checkout. */
  bring?: readonly string[] | undefined;
}

export interface WaitOptions extends Abortable {
  /** After this long the wait rejects with a `TimeoutError`, and the run goes on. */
  timeout?: Duration | undefined;
}

/** What to wait for. Choose one. */
export interface Condition extends WaitOptions {
  /** A regular expression in ripgrep's syntax, for what the run has printed since the last `send`. */
  pattern?: string | undefined;
  /** A TCP port on which it listens. */
  port?: number | undefined;
  /** That it is blocked on its input. */
  input?: boolean | undefined;
}

export interface SendOptions extends Abortable {
  /** Keys to press after the text, such as "enter", "up" or "ctrl-c". */
  keys?: readonly string[] | undefined;
  /** Ends the input afterwards. */
  eof?: boolean | undefined;
}

export interface ReadOptions extends Abortable {
  /** Only this stream, of a run that was split. */
  stream?: StreamName | undefined;
}

/** Which part of a run's output to give. Choose at most one of the first four. */
export interface QueryOptions extends ReadOptions {
  head?: number | undefined;
  tail?: number | undefined;
  /** The first and the last, counted from 1. */
  lines?: readonly [number, number] | undefined;
  /** A regular expression in ripgrep's syntax. Each match comes as `NUMBER:line`. */
  grep?: string | undefined;
  literal?: boolean | undefined;
  ignoreCase?: boolean | undefined;
  context?: number | undefined;
  /** The most characters to give. It is from 200 to a million, which is the default. */
  budget?: number | undefined;
}

export interface UndoOptions {
  /** Only these paths. */
  paths?: readonly string[] | undefined;
  /** Also puts back what has changed since the run. */
  force?: boolean | undefined;
}

/** The record of a run that has not settled. */
export interface Running extends Pick<Completion, "id" | "attempt" | "command" | "cwd" | "startedAt" | "sandbox"> {
  outcome: "running";
  waitingForInput?: boolean;
}

/** A piece of output. It may end within a line or a character. Unless the run was split, all is "stdout". */
export interface Chunk {
  stream: StreamName;
  data: Buffer;
}

/** A part of the output as plain text, and whether the budget has cut it short. */
export interface Excerpt {
  text: string;
  truncated: boolean;
}

export interface Change {
  /** Within the workspace, it is relative to that. */
  path: string;
  change: "created" | "modified" | "deleted" | (string & {});
  /** The exact path, if that is not UTF-8. */
  pathBytes?: number[];
}

/** The policy asks whether a command may run or, if there is a `host`, whether it may connect to that. */
export interface Question {
  reason: string;
  command: Command;
  host: string | null;
  directory: string;
  env: Record<string, string>;
  /** The names of the secrets that the command gets. */
  secrets: string[];
}
