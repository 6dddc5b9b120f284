/**
 * Runs commands in a kernel sandbox, and says truthfully what happened.
 *
 * {@link run} takes one command to its {@link Completion}. A {@link Session} has commands follow on from each other,
 * as in a terminal, and a {@link Client} keeps them apart. Both also start commands in the background, read their
 * output and undo their changes.
 *
 * A command that fails or is denied gives a completion, and throws nothing.
 *
 * @module
 */

export { Client, Session, run } from "./client.js";
export type * from "./completion.js";
export { TollrunError } from "./errors.js";
export type { Run } from "./run.js";
export type * from "./types.js";
