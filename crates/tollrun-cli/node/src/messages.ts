/** Cuts the binary's output into messages: a line of JSON, and then as many raw bytes as its `bytes` says. */

import type { ErrorMessage } from "./errors.js";
import type { Question, Running, StreamName } from "./types.js";

export interface Message {
  call?: number;
  result?: unknown;
  error?: ErrorMessage;
  started?: Running;
  question?: Question & { number: number };
  chunk?: StreamName;
  bytes?: number;
}

const LINE_FEED = 0x0a;

/** Gives a function to call with each piece of the output. That calls `take` for each message that is whole. */
export function splitter(take: (message: Message, payload: Buffer) => void): (piece: Buffer) => void {
  let pieces: Buffer[] = [];
  // It is set from the end of a message's line until its payload is whole.
  let message: Message | undefined;
  let missing = 0;

  const join = (last: Buffer): Buffer => {
    const whole = Buffer.concat([...pieces, last]);
    pieces = [];
    return whole;
  };

  return (piece) => {
    for (;;) {
      if (!message) {
        const end = piece.indexOf(LINE_FEED);
        if (end < 0) break;
        message = JSON.parse(join(piece.subarray(0, end)).toString()) as Message;
        [piece, missing] = [piece.subarray(end + 1), message.bytes ?? 0];
      }
      if (piece.length < missing) {
        missing -= piece.length;
        break;
      }
      take(message, join(piece.subarray(0, missing)));
      [piece, message] = [piece.subarray(missing), undefined];
    }
    if (piece.length > 0) pieces.push(piece);
  };
}
