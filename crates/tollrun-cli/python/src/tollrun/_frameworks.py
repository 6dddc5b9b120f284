"""What the adapters share: frameworks want an exit status and text, where tollrun has a completion."""

from __future__ import annotations

import signal

from ._completion import Completion

STATUSES = {"timeout": 124, "denied": 126}
FAILED = 125


def exit_status(done: Completion) -> int:
    """The status that the command line would have. It is 0 only if the command has succeeded."""
    if done.outcome == "exited" and done.exit_code is not None:
        return done.exit_code
    if done.outcome == "killed" and done.killed_by in signal.Signals.__members__:
        return 128 + signal.Signals[done.killed_by or ""]
    return STATUSES.get(done.outcome, FAILED)


def with_notes(output: str, done: Completion) -> str:
    """Adds what a model needs to hear and the output does not say, such as which rule has stopped the command."""
    notes = [note for note in done.diagnostics if note != done.reason]
    if done.timed_out:
        notes.insert(0, f"timeout: the command was stopped after {done.duration_ms / 1000:.1f} s")
    elif done.outcome != "exited":
        notes.insert(0, ": ".join(filter(None, [done.outcome, done.reason or done.killed_by])))
    gap = "\n" if notes and output and not output.endswith("\n") else ""
    return output + gap + "".join(f"tollrun: {note}\n" for note in notes)
