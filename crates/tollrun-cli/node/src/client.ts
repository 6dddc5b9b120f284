/** The client, and the two that are made of it: a session, and one run. */

import type { Completion } from "./completion.js";
import { Connection } from "./connection.js";
import { wrong } from "./errors.js";
import { asBytes, checkOptions, refuse, request, toRun, withoutSignal } from "./request.js";
import type { Request } from "./request.js";
import { Run } from "./run.js";
import type * as Types from "./types.js";

const PROTOCOL = 1;

interface Opened {
  connection: Connection;
  workspace: string;
  session: string;
}

interface Waited {
  met: boolean;
  record: Types.Running | Completion;
}

/** Runs one command to its completion. Text is for a shell, and an array is a program and its arguments. */
export async function run(
  command: Types.CommandLine,
  options: Types.ClientOptions & Types.RunOptions = {},
): Promise<Completion> {
  const { workspace, policy, sandbox, shell, stateDir, approve, ...ofTheRun } = checkOptions(options);
  const client = await Client.open({ workspace, policy, sandbox, shell, stateDir, approve });
  try {
    return await client.run(command, ofTheRun);
  } finally {
    await client.close();
  }
}

async function open(options: Types.ClientOptions, session: string | boolean): Promise<Opened> {
  const { stateDir, approve, ...params } = options;
  if (stateDir !== undefined && typeof stateDir !== "string") throw wrong("stateDir", "give a path as text");
  if (approve !== undefined && typeof approve !== "function") throw wrong("approve", "give a function");
  refuse(params, ["session", "protocol", "approves"]);
  const toOpen = request("open", { ...params, protocol: PROTOCOL, session, approves: approve !== undefined });
  const connection = new Connection(options);
  const opened = (await connection.during(connection.call(toOpen).result.promise)) as Opened;
  return { ...opened, connection };
}

/**
 * Runs commands that have nothing in common but their workspace, and reaches any run by its id.
 *
 * It has a tollrun process until it is closed or this program ends, and does not keep the program from ending.
 */
export class Client implements AsyncDisposable {
  /** The workspace's real path. */
  readonly workspace: string;
  readonly #connection: Connection;

  protected constructor(opened: Opened) {
    // Only TypeScript's users are kept from calling this.
    if (!((opened as Partial<Opened> | undefined)?.connection instanceof Connection)) {
      throw new TypeError(`use \`await ${new.target.name}.open()\` in place of \`new\``);
    }
    this.#connection = opened.connection;
    this.workspace = opened.workspace;
  }

  static async open(options: Types.ClientOptions = {}): Promise<Client> {
    return new Client(await open(checkOptions(options), false));
  }

  /** Cancels the runs that were not detached, and waits until they have settled. */
  async close(): Promise<void> {
    await this.#connection.close();
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.close();
  }

  /** Runs a command to its completion. After an abort, it rejects once the command has stopped. */
  async run(command: Types.CommandLine, options: Types.RunOptions = {}): Promise<Completion> {
    const [rest, signal] = withoutSignal(options);
    return await this.#result(toRun(command, rest, false), signal);
  }

  /** Resolves once the command runs, or has settled without running. The signal holds for the whole run. */
  async start(command: Types.CommandLine, options: Types.RunOptions = {}): Promise<Run> {
    const [rest, signal] = withoutSignal(options);
    const connection = this.#connection;
    // A run that has a handle may be detached, so its record is synced.
    const call = connection.call(toRun(command, { ...rest, split: rest.split ?? !rest.tty }, true)).cancelOn(signal);
    const started = await connection.during(call.started.promise);
    const { id } = started ?? ((await call.result.promise) as Completion);
    if (!started) signal?.throwIfAborted();
    return new Run(id, { client: this, connection, call });
  }

  /** Where a run stands. Test `"exitCode" in record` to tell the two kinds apart. */
  async show(id: string): Promise<Types.Running | Completion> {
    return await this.call("show", id);
  }

  /** The workspace's newest runs, 20 by default, or only those that are running. */
  async runs(options: { limit?: number; running?: boolean } = {}): Promise<(Types.Running | Completion)[]> {
    return await this.#result(request("list", checkOptions(options)));
  }

  /** Waits until a run has settled. */
  async wait(id: string, options: Types.WaitOptions = {}): Promise<Completion> {
    refuse(checkOptions(options), ["pattern", "port", "input"]);
    return (await this.#wait(id, options)).record as Completion;
  }

  /** Waits until a run meets the condition. Text stands for a pattern. It gives false if the run settles first. */
  async waitFor(id: string, condition: Types.Condition | string): Promise<boolean> {
    if (typeof condition === "string") condition = { pattern: condition };
    if (checkOptions(condition).pattern === undefined && condition.port === undefined && !condition.input) {
      throw wrong("condition", "give a pattern, a port, or input: true; `wait` waits for the run's end");
    }
    return (await this.#wait(id, condition)).met;
  }

  /** Cancels a run and waits for its completion, or else only sends it a signal such as "SIGHUP". */
  async kill(id: string, signal?: string): Promise<Types.Running | Completion> {
    return await this.#result(request("kill", { id, signal }));
  }

  /** Gives a run with `tty` or `openStdin` the text as it is, and then any keys. */
  async send(id: string, text: string | Uint8Array, options: Types.SendOptions = {}): Promise<void> {
    const [rest, signal] = withoutSignal(options);
    await this.#result(request("send", { ...rest, id }, asBytes("text", text)), signal);
  }

  /** A run's exact output from its first byte, until the run has settled. With `follow: false`, as far as it is stored. */
  stream(id: string, options: Types.ReadOptions & { follow?: boolean } = {}): AsyncGenerator<Types.Chunk, void> {
    const [rest, signal] = withoutSignal(options);
    return this.#chunks(request("stream", { ...rest, follow: rest.follow ?? true, id }), signal);
  }

  /** All of a run's output that is stored so far, exactly. */
  async read(id: string, options: Types.ReadOptions = {}): Promise<Buffer> {
    return await joined(this.stream(id, { ...checkOptions(options), follow: false }));
  }

  /** A part of a run's output, as plain text. */
  async query(id: string, options: Types.QueryOptions = {}): Promise<Types.Excerpt> {
    return await this.call("query", id, options);
  }

  /** A run in at most `budget` characters, for a model: its outcome, notes, and the output's start and end. */
  async narrate(id: string, options: { budget?: number | undefined } & Types.Abortable = {}): Promise<string> {
    return await this.call("narrate", id, options);
  }

  /** What a person would see of a run now. */
  async screen(id: string): Promise<string> {
    return await this.call("screen", id);
  }

  /** Every path that a run has changed. */
  async changes(id: string): Promise<Types.Change[]> {
    return await this.call("changes", id);
  }

  /** A run's changes, as a patch that `git apply` takes. */
  async diff(id: string): Promise<Buffer> {
    return await joined(this.#chunks(request("diff", { id })));
  }

  /** Puts back what a run has changed. That is a run too, which is denied if a path has changed since. */
  async undo(id: string, options: Types.UndoOptions = {}): Promise<Completion> {
    return await this.#result(request("undo", { ...checkOptions(options), id }));
  }

  /** @internal */
  protected async call<T>(method: string, id: string | undefined, options: Types.Abortable = {}): Promise<T> {
    const [rest, signal] = withoutSignal(options);
    return await this.#result(request(method, { ...rest, id }), signal);
  }

  async #wait(id: string, options: Types.Condition): Promise<Waited> {
    const waited = await this.call<Waited>("wait", id, options);
    if (waited.met || waited.record.outcome !== "running") return waited;
    throw new DOMException(`the wait has timed out, and the run ${JSON.stringify(id)} goes on`, "TimeoutError");
  }

  async #result<T>(request: Request, signal?: AbortSignal): Promise<T> {
    const call = this.#connection.call(request).cancelOn(signal);
    return (await this.#connection.during(call.result.promise).finally(() => signal?.throwIfAborted())) as T;
  }

  async *#chunks(request: Request, signal?: AbortSignal): AsyncGenerator<Types.Chunk, void> {
    signal?.throwIfAborted();
    const call = this.#connection.call(request).cancelOn(signal);
    try {
      for (let chunk; (chunk = await this.#connection.during(call.nextChunk())); ) {
        signal?.throwIfAborted();
        call.order("more");
        yield chunk;
      }
      signal?.throwIfAborted();
      await call.result.promise;
    } finally {
      call.order("cancel");
    }
  }
}

/**
 * Runs commands that follow on from each other: the directory, variables, `/tmp` and background jobs are kept.
 *
 * Unless it has been given a name, it ends when it is closed.
 */
export class Session extends Client {
  readonly name: string;

  private constructor(opened: Opened) {
    super(opened);
    this.name = opened.session;
  }

  static override async open(options: Types.SessionOptions = {}): Promise<Session> {
    const { name, ...rest } = checkOptions(options);
    if (name !== undefined && typeof name !== "string") throw wrong("name", "give text");
    return new Session(await open(rest, name ?? true));
  }

  /** Cancels the session's runs and jobs, and forgets what it has kept. The next command starts afresh. */
  async end(): Promise<void> {
    await this.call("endSession", undefined);
  }
}

async function joined(chunks: AsyncIterable<Types.Chunk>): Promise<Buffer> {
  const pieces = [];
  for await (const { data } of chunks) pieces.push(data);
  return Buffer.concat(pieces);
}
