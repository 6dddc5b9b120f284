"""What calls give back, apart from the completion."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from typing import Any

from ._completion import Command, Completion


@dataclass(frozen=True)
class Running:
    """The record of a run that has not settled. Its `outcome` is "running"."""

    id: str
    outcome: str
    command: Command
    cwd: str
    waiting_for_input: bool
    json: dict[str, Any] = field(repr=False)


def record_from_json(json: dict[str, Any]) -> Running | Completion:
    if json["outcome"] != "running":
        return Completion.from_json(json)
    command = Command.from_json(json["command"])
    return Running(json["id"], json["outcome"], command, json["cwd"], json.get("waitingForInput", False), json)


def was_met(waited: dict[str, Any]) -> bool:
    """Reads the result of `wait`."""
    if not waited["met"] and waited["record"]["outcome"] == "running":
        raise TimeoutError(f"the wait has timed out, and the run {waited['record']['id']!r} goes on")
    return bool(waited["met"])


@dataclass(frozen=True)
class Chunk:
    """A piece of output. It may end within a line or a character. Unless the run was split, all is "stdout"."""

    stream: str
    data: bytes


@dataclass(frozen=True)
class Excerpt:
    """A part of the output as plain text, and whether the budget has cut it short."""

    text: str
    truncated: bool

    @classmethod
    def from_json(cls, json: dict[str, Any]) -> Excerpt:
        return cls(json["text"], json["truncated"])


@dataclass(frozen=True)
class Change:
    """A path that a run has "created", "modified" or "deleted". Within the workspace, it is relative to that."""

    path: str
    change: str

    @classmethod
    def from_json(cls, json: dict[str, Any]) -> Change:
        return cls(os.fsdecode(bytes(json["pathBytes"])) if "pathBytes" in json else json["path"], json["change"])


@dataclass(frozen=True)
class Question:
    """The policy asks whether a command may run or, if there is a `host`, whether it may connect to that."""

    reason: str
    command: Command
    host: str | None
    directory: str
    env: dict[str, str]
    secrets: list[str]
    """The names of the secrets that the command gets."""

    @classmethod
    def from_json(cls, json: dict[str, Any]) -> Question:
        command = Command.from_json(json["command"])
        return cls(json["reason"], command, json["host"], json["directory"], json["env"], json["secrets"])
