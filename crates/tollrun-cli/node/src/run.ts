/** The handle on a command that was started. */

import type { Completion } from "./completion.js";
import type { Call, Connection } from "./connection.js";
import { withoutSignal } from "./request.js";
import type { Chunk, Condition, SendOptions, WaitOptions } from "./types.js";

/** The part of a client that reaches a run by its id. */
interface Lookup {
  show(id: string): Promise<unknown>;
  wait(id: string, options: WaitOptions): Promise<Completion>;
  waitFor(id: string, condition: Condition | string): Promise<boolean>;
  send(id: string, text: string | Uint8Array, options: SendOptions): Promise<void>;
  stream(id: string): AsyncGenerator<Chunk, void>;
}

/**
 * A command that was started. Use `for await` on it for its output as that comes.
 *
 * Disposing of it stops it, and so does closing its client or ending this program, unless it was detached.
 */
export class Run implements AsyncIterable<Chunk>, AsyncDisposable {
  readonly #client: Lookup;
  readonly #connection: Connection;
  readonly #call: Call;
  #isDetached = false;

  /** @internal */
  constructor(
    readonly id: string,
    parts: { client: Lookup; connection: Connection; call: Call },
  ) {
    [this.#client, this.#connection, this.#call] = [parts.client, parts.connection, parts.call];
  }

  /** Gives the completion. Aborting stops the command, and a timeout does not. */
  async wait(options: WaitOptions = {}): Promise<Completion> {
    if (options.signal?.aborted) await this[Symbol.asyncDispose]();
    const [rest, signal] = withoutSignal(options);
    const stop = (): void => void this[Symbol.asyncDispose]();
    signal?.addEventListener("abort", stop);
    try {
      if (Object.keys(rest).length > 0 || this.#isDetached) await this.#client.wait(this.id, options);
      const completion = await this.#connection.during(this.#call.result.promise);
      signal?.throwIfAborted();
      return completion as Completion;
    } finally {
      signal?.removeEventListener("abort", stop);
      if (signal?.aborted) await this[Symbol.asyncDispose]();
    }
  }

  /** Sends SIGTERM, and SIGKILL two seconds later. It does not wait. */
  cancel(): void {
    this.#call.order("cancel");
  }

  /** Sends SIGKILL at once. It does not wait. */
  kill(): void {
    this.#call.order("abort");
  }

  /** Lets the command go on after its client is closed, and after this program has ended or been killed. */
  async detach(): Promise<void> {
    this.#isDetached = true;
    this.#call.order("detach");
    // Messages are taken in order, so after this answer the order holds even if this program is killed.
    await this.#client.show(this.id);
  }

  /** Gives the command this text as it is, and then any keys. It must have `tty` or `openStdin`. */
  async send(text: string | Uint8Array, options: SendOptions = {}): Promise<void> {
    await this.#client.send(this.id, text, options);
  }

  /** Waits until the condition is met. Text stands for a pattern. It gives false if the run settles first. */
  async waitFor(condition: Condition | string): Promise<boolean> {
    return await this.#client.waitFor(this.id, condition);
  }

  [Symbol.asyncIterator](): AsyncIterator<Chunk, void> {
    return this.#client.stream(this.id);
  }

  async [Symbol.asyncDispose](): Promise<void> {
    if (this.#isDetached) return;
    this.cancel();
    await this.#connection.during(this.#call.result.promise).catch(() => undefined);
  }
}
