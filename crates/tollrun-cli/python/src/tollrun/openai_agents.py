"""A shell executor for the OpenAI Agents SDK. Install it with `pip install "tollrun[openai-agents]"`.

async with tollrun.AsyncSession(workspace=".") as shell:
    agent = Agent(name="coder", tools=[ShellTool(executor=shell_executor(shell))])
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable

from agents import ShellCallOutcome, ShellCommandOutput, ShellCommandRequest, ShellResult

from ._async import AsyncClient
from ._completion import Completion
from ._errors import wrong
from ._frameworks import exit_status, with_notes
from ._options import StreamName
from ._sync import Client

__all__ = ["shell_executor"]

LEFT_OUT = "[earlier output is left out]\n"


def shell_executor(
    shell: Client | AsyncClient, *, max_output: int = 30_000
) -> Callable[[ShellCommandRequest], Awaitable[ShellResult]]:
    """Gives an executor that runs each of a call's commands in `shell`, and stops after one that times out.

    A command's output is cut to its last `max_output` characters, or to its share of what the model asks for.
    """
    if not 200 <= max_output <= 1_000_000:
        raise wrong("max_output", "give from 200 to a million characters")

    if not isinstance(shell, Client | AsyncClient):
        raise wrong("shell", "give a tollrun.Session or a tollrun.AsyncSession")
    client = AsyncClient._beside(shell) if isinstance(shell, Client) else shell

    async def read(done: Completion, stream: StreamName) -> str:
        if not done.output_bytes:
            return ""
        excerpt = await client.query(done.id, stream=stream, tail=done.output_lines, budget=max_output)
        return (LEFT_OUT if excerpt.truncated else "") + excerpt.text

    async def execute(request: ShellCommandRequest) -> ShellResult:
        action, outputs = request.data.action, []
        for command in action.commands:
            timeout = action.timeout_ms / 1000 if action.timeout_ms else None
            done = await client.run(command, timeout=timeout, split=True, tail=0)
            # The SDK would cut the end off what is too long, and the notes are there.
            share = (action.max_output_length or 0) // len(action.commands) or max_output
            room = max(min(share, max_output) - len(with_notes(" ", done)) + 1, 0)
            stdout, stderr = await read(done, "stdout"), await read(done, "stderr")
            stderr = _last(stderr, max(room // 2, room - len(stdout)))
            stdout = _last(stdout, room - len(stderr))
            outcome = ShellCallOutcome("timeout") if done.timed_out else ShellCallOutcome("exit", exit_status(done))
            outputs.append(ShellCommandOutput(stdout, with_notes(stderr, done), outcome, command, {"id": done.id}))
            if done.timed_out:
                break
        return ShellResult(outputs)

    return execute


def _last(text: str, characters: int) -> str:
    if len(text) <= characters:
        return text
    return (LEFT_OUT + text[len(text) - characters + len(LEFT_OUT) :])[:characters]
