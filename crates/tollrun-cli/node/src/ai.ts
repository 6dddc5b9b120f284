/**
 * A tool for the AI SDK, which needs the package `ai`.
 *
 * ```js
 * const tools = { shell: shellTool(await Session.open()) };
 * await generateText({ model, prompt, tools, stopWhen: stepCountIs(20) });
 * ```
 *
 * @module
 */

import { jsonSchema, tool } from "ai";
import type { Tool } from "ai";

import { Session } from "./client.js";
import type { Client } from "./client.js";

export interface ShellInput {
  command: string;
  timeoutSeconds?: number | null;
}

/**
 * Gives a tool that runs the model's commands in `shell`. Its result is the run's narration: the outcome, what was
 * denied or changed, and the output's start and end, in at most `budget` characters.
 */
export function shellTool(shell: Client, { budget }: { budget?: number } = {}): Tool<ShellInput, string> {
  const memory = shell instanceof Session ? "The directory and exported variables are kept between commands. " : "";
  return tool({
    description:
      `Runs a shell command in a sandbox, starting in ${shell.workspace}. ${memory}` +
      "Only the start and end of long output are shown, so filter it or write it to a file.",
    inputSchema: jsonSchema<ShellInput>({
      type: "object",
      properties: {
        command: { type: "string", description: "The text for the shell." },
        timeoutSeconds: { type: "number", description: "Leave it out for the default." },
      },
      required: ["command"],
      additionalProperties: false,
    }),
    async execute({ command, timeoutSeconds }, { abortSignal }) {
      const timeout = timeoutSeconds ? timeoutSeconds * 1000 : undefined;
      const done = await shell.run(command, { timeout, signal: abortSignal });
      return await shell.narrate(done.id, { budget });
    },
  });
}
