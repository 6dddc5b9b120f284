"""A shell executor for the OpenAI Agents SDK. Install it with `pip install "tollrun[openai-agents]"`.

async with tollrun.AsyncSession(workspace=".") as shell:
    agent = Agent(name="coder", tools=[ShellTool(executor=shell_executor(shell))])
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable

from agents import ShellCallOutcome, ShellCommandOutput, ShellCommandRequest, ShellResult

from ._async import AsyncClient
from ._completion import Completion
from ._frameworks import exit_status, with_notes
from ._options import StreamName

__all__ = ["shell_executor"]

MOST_CHARACTERS = 1_000_000
# The SDK cuts a result's end off at the length that the model asks for, so this much is left for the notes there.
ROOM_FOR_NOTES = 500


def shell_executor(
    shell: AsyncClient, *, max_output: int = 30_000
) -> Callable[[ShellCommandRequest], Awaitable[ShellResult]]:
    """Gives an executor that runs each of a call's commands in `shell`, and stops after one that times out.

    Each stream of a command is cut to its last `max_output` characters, or fewer if the model asks for that.
    """

    async def read(done: Completion, stream: StreamName, budget: int) -> str:
        if not done.output_bytes:
            return ""
        excerpt = await shell.query(done.id, stream=stream, tail=done.output_lines, budget=budget)
        return ("[earlier output is left out]\n" if excerpt.truncated else "") + excerpt.text

    async def execute(request: ShellCommandRequest) -> ShellResult:
        action, outputs = request.data.action, []
        budget = min(max_output, MOST_CHARACTERS)
        if action.max_output_length and action.commands:
            budget = min(budget, max(action.max_output_length // len(action.commands) - ROOM_FOR_NOTES, 0) // 2)
        for command in action.commands:
            timeout = action.timeout_ms / 1000 if action.timeout_ms else None
            done = await shell.run(command, timeout=timeout, split=True, tail=0)
            stdout, stderr = await read(done, "stdout", budget), await read(done, "stderr", budget)
            outcome = ShellCallOutcome("timeout") if done.timed_out else ShellCallOutcome("exit", exit_status(done))
            outputs.append(ShellCommandOutput(stdout, with_notes(stderr, done), outcome, command, {"id": done.id}))
            if done.timed_out:
                break
        return ShellResult(outputs)

    return execute
