/**
 * Turns arguments into the protocol's messages. The binary checks their names and values, so that every language gets
 * the same answers.
 */

import { wrong } from "./errors.js";
import type { CommandLine, RunOptions } from "./types.js";

// The binary hangs up on a longer message, which would end the client's other calls too.
const MAX_PARAMS_BYTES = (8 << 20) - 100;
const MAX_PAYLOAD_BYTES = 256 << 20;

export interface Request {
  method: string;
  /** It is JSON already. */
  params: string;
  payload?: Uint8Array | undefined;
}

export function request(method: string, params: object = {}, payload?: Uint8Array): Request {
  const members: string[] = [];
  let bytes = 0;
  for (const [name, value] of Object.entries(params)) {
    if (value === undefined) continue;
    const member = `${JSON.stringify(name)}:${encode(name, name === "timeout" ? inSeconds(value) : value)}`;
    bytes += Buffer.byteLength(member) + 1;
    if (bytes > MAX_PARAMS_BYTES) throw wrong(name, "it is too long; put that much in a file");
    members.push(member);
  }
  return { method, params: `{${members.join(",")}}`, payload };
}

export function toRun(command: CommandLine, options: Omit<RunOptions, "signal">, sync: boolean): Request {
  const { stdin, ...params } = options;
  refuse(params, ["command", "sync"]);
  // Without this, a variable that is not set would be left out of the JSON, and the command would run without it.
  const unset = Object.entries(params.secrets ?? {}).find(([, value]) => value === undefined);
  if (unset) throw wrong("secrets", `the value of ${JSON.stringify(unset[0])} is undefined`);
  return request("run", { ...params, command, sync }, stdin === undefined ? undefined : asBytes("stdin", stdin));
}

/** The protocol has these parameters, so the binary would not refuse them, but they are no options of this call. */
export function refuse(options: object, names: string[]): void {
  const found = names.find((name) => name in options);
  if (found) throw wrong(found, "this call takes no such option");
}

export function asBytes(name: string, value: unknown): Uint8Array {
  if (typeof value !== "string" && !(value instanceof Uint8Array)) throw wrong(name, "give text or a Uint8Array");
  const bytes = typeof value === "string" ? Buffer.from(value) : value;
  if (bytes.length > MAX_PAYLOAD_BYTES) throw wrong(name, "it is over 256 MiB; put that much in a file");
  return bytes;
}

/** Takes the signal out of a call's options. It throws if that has been aborted already. */
export function withoutSignal<T extends { signal?: AbortSignal | undefined }>(
  options: T,
): [Omit<T, "signal">, AbortSignal | undefined] {
  const { signal, ...rest } = checkOptions(options);
  if (signal !== undefined && !(signal instanceof AbortSignal)) throw wrong("signal", "give an AbortSignal");
  signal?.throwIfAborted();
  return [rest, signal];
}

export function checkOptions<T>(options: T): T {
  if (typeof options !== "object" || options === null || Array.isArray(options)) {
    throw wrong("options", "give an object");
  }
  return options;
}

function inSeconds(timeout: unknown): unknown {
  if (typeof timeout !== "number") return timeout;
  return timeout === Infinity ? "none" : timeout / 1000;
}

/** JSON would silently turn some values into `null` or `{}`, and a policy would then protect less than was meant. */
function encode(name: string, whole: unknown): string {
  const check = (key: string, value: unknown): unknown => {
    if (!key.isWellFormed() || (typeof value === "string" && !value.isWellFormed())) {
      throw new Error("it has a lone surrogate, and so is not Unicode text");
    }
    const kind = Object.prototype.toString.call(value).slice("[object ".length, -1);
    const isJson = ["Array", "Boolean", "Null", "Object", "String", "Undefined"].includes(kind);
    if (isJson || Number.isFinite(value)) return value;
    throw new Error(`${typeof value === "number" ? value : `a ${kind}`} cannot be used here`);
  };
  try {
    return JSON.stringify(whole, check);
  } catch (error) {
    throw wrong(name, (error as Error).message);
  }
}
