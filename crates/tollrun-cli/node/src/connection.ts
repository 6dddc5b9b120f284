/**
 * Runs `tollrun rpc`, and carries messages to and from it.
 *
 * The binary keeps this process alive only while something is awaited. When this process ends, however that happens,
 * the binary finds its input closed and stops what was not detached.
 */

import { spawn } from "node:child_process";
import type { ChildProcessWithoutNullStreams } from "node:child_process";
import type { Socket } from "node:net";

import { findBinary } from "./binary.js";
import { TollrunError, fromJson } from "./errors.js";
import { splitter } from "./messages.js";
import type { Message } from "./messages.js";
import { request } from "./request.js";
import type { Request } from "./request.js";
import type { Chunk, ClientOptions, Question, Running } from "./types.js";

class Deferred<T> {
  resolve!: (value: T) => void;
  reject!: (error: Error) => void;
  readonly promise = new Promise<T>((resolve, reject) => Object.assign(this, { resolve, reject }));

  constructor() {
    // Nobody has to wait for a run that was started, so a failure is not an unhandled one.
    this.promise.catch(() => undefined);
  }
}

/** A request that has been sent. */
export class Call {
  readonly result = new Deferred<unknown>();
  /** It gives a run's record once that has started, or `undefined` if the result comes first. */
  readonly started = new Deferred<Running | undefined>();
  runId: string | undefined;
  #unfilled = new Deferred<Chunk | undefined>();
  readonly #chunks = [this.#unfilled.promise];

  constructor(readonly order: (order: string, params?: object) => void) {}

  /** Wait for each before you ask for the next. After the last comes `undefined`. */
  async nextChunk(): Promise<Chunk | undefined> {
    return await this.#chunks.shift();
  }

  /** Has the call cancelled when the signal is aborted. */
  cancelOn(signal: AbortSignal | undefined): this {
    const cancel = (): void => this.order("cancel");
    const forget = (): void => signal?.removeEventListener("abort", cancel);
    signal?.addEventListener("abort", cancel);
    this.result.promise.then(forget, forget);
    return this;
  }

  addChunk(chunk: Chunk): void {
    this.#unfilled.resolve(chunk);
    this.#unfilled = new Deferred();
    this.#chunks.push(this.#unfilled.promise);
  }

  finish(result: unknown, error?: Error): void {
    if (error) this.result.reject(error);
    else this.result.resolve(result);
    this.started.resolve(undefined);
    this.#unfilled.resolve(undefined);
  }
}

export class Connection {
  readonly #child: ChildProcessWithoutNullStreams;
  readonly #approve: ClientOptions["approve"];
  readonly #calls = new Map<number, Call>();
  readonly #closed = new Deferred<void>();
  #lastNumber = 0;
  #waiters = 0;
  #refusal: string | undefined;

  constructor({ stateDir, approve }: ClientOptions) {
    this.#approve = approve;
    const binary = findBinary();
    // In a session of its own it misses the terminal's Ctrl-C, which is this program's to handle.
    const child = spawn(binary, ["rpc", ...(stateDir ? [`--state-dir=${stateDir}`] : [])], { detached: true });
    this.#child = child;
    let complaint = "";
    child.on("error", (error) => this.#failAll(`${binary} cannot be started: ${error.message}`));
    child.on("close", (code, signal) => {
      this.#failAll(`tollrun has ended with ${signal ?? `status ${code}`}${complaint && `: ${complaint.trim()}`}`);
    });
    // It has no streams if this process has no descriptors left, and the error above then says so.
    if (child.pid === undefined) return;

    const split = splitter((message, payload) => this.#take(message, payload));
    child.stdout.on("data", (piece: Buffer) => {
      try {
        split(piece);
      } catch (error) {
        complaint ||= `its messages could not be read (${String(error)}). `;
        child.kill();
      }
    });
    child.stderr.setEncoding("utf8").on("data", (text: string) => (complaint += text));
    // If the binary has gone, the end of its process says so.
    for (const stream of [child.stdin, child.stdout]) stream.on("error", () => undefined);
  }

  call(request: Request): Call {
    if (this.#refusal) throw new TollrunError("ended", this.#refusal);
    const number = ++this.#lastNumber;
    const call = new Call((order, params) => this.#order(number, order, params));
    this.#calls.set(number, call);
    this.#send(number, request);
    return call;
  }

  /** Keeps this process alive until the promise has settled. */
  async during<T>(promise: Promise<T>): Promise<T> {
    if (this.#waiters++ === 0) this.#setHandles("ref");
    try {
      return await promise;
    } finally {
      if (--this.#waiters === 0) this.#setHandles("unref");
    }
  }

  /** It resolves when nothing is left but detached runs. */
  async close(): Promise<void> {
    if (!this.#refusal) {
      const closing = this.call(request("close")).result.promise as Promise<{ detached: string[] }>;
      this.#refusal = "this client is closed; open a new one";
      const doNotWaitForDetachedRuns = ({ detached }: { detached: string[] }): void => {
        if (detached.length > 0) this.#closed.resolve();
      };
      closing.then(doNotWaitForDetachedRuns, () => undefined);
    }
    await this.during(this.#closed.promise);
  }

  #setHandles(how: "ref" | "unref"): void {
    const child = this.#child;
    if (child.pid === undefined) return;
    for (const handle of [child, ...([child.stdin, child.stdout, child.stderr] as Socket[])]) handle[how]();
  }

  #order(number: number, order: string, params?: object): void {
    if (this.#calls.has(number)) this.#send(number, request(order, params));
  }

  #send(number: number, { method, params, payload }: Request): void {
    if (this.#child.pid === undefined) return;
    const length = payload ? `,"bytes":${payload.length}` : "";
    this.#child.stdin.write(`{"call":${number},"method":"${method}","params":${params}${length}}\n`);
    if (payload) this.#child.stdin.write(payload);
  }

  #take(message: Message, payload: Buffer): void {
    const number = message.call ?? 0;
    const call = this.#calls.get(number);
    if (!call) return;
    if (message.started) {
      call.runId = message.started.id;
      call.started.resolve(message.started);
    } else if (message.chunk) {
      call.addChunk({ stream: message.chunk, data: payload });
    } else if (message.question) {
      const { number, ...question } = message.question;
      void this.#answer(question).then((answer) => call.order("answer", { question: number, ...answer }));
    } else if (message.error ?? "result" in message) {
      this.#calls.delete(number);
      call.finish(message.result, message.error && fromJson(message.error));
    }
  }

  async #answer(question: Question): Promise<{ allow: boolean; reason?: string }> {
    try {
      const answer: unknown = await this.#approve?.(question);
      if (typeof answer === "boolean") return { allow: answer };
      return { allow: false, reason: `the approve function returned ${typeof answer}, and not true or false` };
    } catch (error) {
      // The reason is stored and may be shown to a model, so the error's own text goes to stderr instead.
      process.emitWarning(error instanceof Error ? error : String(error));
      return { allow: false, reason: "the approve function threw" };
    }
  }

  #failAll(why: string): void {
    this.#refusal ??= `${why}; open a new client`;
    for (const call of this.#calls.values()) {
      const hint = call.runId ? `; show(${JSON.stringify(call.runId)}) on a new client says what became of the run` : "";
      call.finish(undefined, new TollrunError("ended", why + hint));
    }
    this.#calls.clear();
    this.#closed.resolve();
  }
}
