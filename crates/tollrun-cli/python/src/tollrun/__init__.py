"""Runs commands in a kernel sandbox, and says truthfully what happened.

`run` takes one command to its `Completion`. A `Session` has commands follow on from each other, as in a terminal,
and a `Client` keeps them apart. Both also start commands in the background, read their output and undo their changes.
`arun`, `AsyncSession` and `AsyncClient` are the same for asyncio.

A command that fails or is denied gives a completion, and raises nothing.
"""

from ._async import AsyncClient, AsyncRun, AsyncSession, arun
from ._completion import Changes, Command, Completion, Denial, Usage
from ._errors import ArgumentError, NotFoundError, TollrunError
from ._options import ClientOptions, QueryOptions, RunOptions
from ._sync import Client, Run, Session, run
from ._values import Change, Chunk, Excerpt, Question, Running

__all__ = [
    "ArgumentError",
    "AsyncClient",
    "AsyncRun",
    "AsyncSession",
    "Change",
    "Changes",
    "Chunk",
    "Client",
    "ClientOptions",
    "Command",
    "Completion",
    "Denial",
    "Excerpt",
    "NotFoundError",
    "QueryOptions",
    "Question",
    "Run",
    "RunOptions",
    "Running",
    "Session",
    "TollrunError",
    "Usage",
    "arun",
    "run",
]
