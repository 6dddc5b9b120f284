"""The keyword arguments that several functions share. `None` always stands for the default."""

from __future__ import annotations

import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from datetime import timedelta
from typing import Any, Literal, TypeAlias, TypedDict

from ._values import Question

StrPath: TypeAlias = "str | os.PathLike[str]"
CommandLine: TypeAlias = "str | Sequence[StrPath]"
"""Text is for a shell. A list is a program and its arguments, and no shell sees it."""
Duration: TypeAlias = "float | timedelta | str"
"""Seconds, or text such as "15m". `math.inf` and "none" stand for no limit."""
StreamName: TypeAlias = Literal["stdout", "stderr"]
Approve: TypeAlias = Callable[[Question], "bool | Awaitable[bool]"]


class ClientOptions(TypedDict, total=False):
    """Where commands run, and under which rules."""

    workspace: StrPath | None
    """The directory that commands start in and may write. By default it is the current one."""
    policy: StrPath | Mapping[str, Any] | None
    """A policy file, or the keys that it would have. By default it is the user's own, if there is one."""
    sandbox: Literal["auto", "full", "landlock", "none"] | None
    """The tier, in place of the policy's."""
    shell: StrPath | None
    """The program for commands that are text. By default it is bash, or else sh."""
    state_dir: StrPath | None
    """Where the record, the output and old content are kept."""
    approve: Approve | None
    """Answers when the policy asks. Only `True` allows. With asyncio it may be a coroutine function."""


class RunOptions(TypedDict, total=False):
    """How one command runs."""

    timeout: Duration | None
    """By default it is the policy's, or five minutes."""
    cwd: StrPath | None
    """Where in the workspace it runs."""
    env: Mapping[str, str] | None
    """Variables to set. Most of this process's own are not passed on."""
    secrets: Mapping[str, str] | None
    """Variables whose values are kept out of all output and records."""
    stdin: str | bytes | None
    """All of its input. By default it has none."""
    open_stdin: bool | None
    """Keeps its input open, for `send`."""
    tty: bool | str | None
    """Gives it a terminal, for `send`. Text such as "120x40" also gives the size."""
    id: str | None
    """Runs it at most once under this id. A repeat gets the first one's completion."""
    idempotent: bool | None
    """Lets the id run again if its outcome is unknown."""
    tail: int | None
    """How many characters of the output's end the completion has."""
    split: bool | None
    """Keeps stdout and stderr apart in the stored output. `start` does so by default."""
    at: str | None
    """Runs it in a disposable checkout of this git revision."""
    bring: Sequence[StrPath] | None
    """Ignored directories, such as ".venv", to copy into that checkout."""


class OneRunOptions(ClientOptions, RunOptions, total=False):
    """Both of the above, for a command that has a client to itself."""


class QueryOptions(TypedDict, total=False):
    """Which part of a run's output to give. Choose at most one of the first four."""

    head: int | None
    tail: int | None
    lines: tuple[int, int] | None
    """The first and the last, counted from 1."""
    grep: str | None
    """A regular expression in ripgrep's syntax. Each match comes as `NUMBER:line`."""
    literal: bool | None
    ignore_case: bool | None
    context: int | None
    stream: StreamName | None
    budget: int | None
    """The most characters to give. It is from 200 to a million, which is the default."""
