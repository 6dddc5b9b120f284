/** What a call can throw. How a command ends is never among it. */

/** tollrun could not do what was asked. A wrong argument is a `TypeError` instead, which starts with its name. */
export class TollrunError extends Error {
  override readonly name = "TollrunError";

  /** `code` is `ended` if tollrun's process has ended or its client is closed. */
  constructor(
    readonly code: "notFound" | "failed" | "cancelled" | "ended" | (string & {}),
    message: string,
  ) {
    super(message);
  }
}

export function wrong(argument: string, why: string): TypeError {
  return new TypeError(`${argument}: ${why}`);
}

export interface ErrorMessage {
  code: string;
  message: string;
  argument?: string;
}

export function fromJson({ code, message, argument }: ErrorMessage): Error {
  return argument === undefined ? new TollrunError(code, message) : wrong(argument, message);
}
