"""The client for code that blocks. `_async` has the same methods."""

from __future__ import annotations

import weakref
from collections.abc import Generator, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from . import _requests
from ._approval import ask_in_a_thread
from ._completion import Completion
from ._connection import Call, Connection
from ._options import (
    ClientOptions,
    CommandLine,
    Duration,
    OneRunOptions,
    QueryOptions,
    RunOptions,
    StreamName,
    StrPath,
)
from ._requests import Request, as_bytes, request
from ._values import Change, Chunk, Excerpt, Running, record_from_json, was_met

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack


def run(command: CommandLine, **options: Unpack[OneRunOptions]) -> Completion:
    """Runs one command to its completion. Text is for a shell, and a list is a program and its arguments."""
    of_the_client, to_run = _requests.for_one_run(command, options)
    with Client(**of_the_client) as client:
        return client._run(to_run)


class Client:
    """Runs commands that have nothing in common but their workspace, and reaches any run by its id.

    Threads can share it. It has a tollrun process until it is closed or dropped, or this program ends.
    """

    workspace: str
    """The workspace's real path."""

    def __init__(self, **options: Unpack[ClientOptions]) -> None:
        self._open(options, session=False)

    def _open(self, options: Mapping[str, Any], session: str | bool) -> dict[str, Any]:
        to_open = _requests.to_open(options, session)
        self._approve = options.get("approve")
        self._ask = partial(ask_in_a_thread, self._approve, None)
        self._connection = Connection(options.get("state_dir"))
        weakref.finalize(self, self._connection.close)
        opened: dict[str, Any] = self._call(to_open)
        self.workspace = opened["workspace"]
        return opened

    def close(self) -> None:
        """Cancels the runs that were not detached, and waits until they have settled."""
        self._connection.close().result()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def run(self, command: CommandLine, **options: Unpack[RunOptions]) -> Completion:
        """Runs a command to its completion. Ctrl-C stops the command before it is raised."""
        return self._run(_requests.to_run(command, options))

    def start(self, command: CommandLine, **options: Unpack[RunOptions]) -> Run:
        """Returns once the command runs, or has settled without running."""
        call = self._connection.call(_requests.to_start(command, options), self._ask)
        try:
            record = call.started.result() or call.result.result()
        except BaseException:
            _stop(call)
            raise
        return Run(self, call, record["id"])

    def show(self, id: str) -> Running | Completion:
        """Where a run stands."""
        return record_from_json(self._call(request("show", id=id)))

    def runs(self, *, limit: int | None = None, running: bool = False) -> list[Running | Completion]:
        """The workspace's newest runs, 20 by default, or only those that are running."""
        return [record_from_json(it) for it in self._call(request("list", limit=limit, running=running))]

    def wait(self, id: str, *, timeout: Duration | None = None) -> Completion:
        """Waits until a run has settled. After `timeout` it raises `TimeoutError`, and the run goes on."""
        waited = self._call(request("wait", id=id, timeout=timeout))
        was_met(waited)
        return Completion.from_json(waited["record"])

    def wait_for(
        self,
        id: str,
        pattern: str | None = None,
        *,
        port: int | None = None,
        input: bool = False,
        timeout: Duration | None = None,
    ) -> bool:
        """Waits until a run prints a match after the last `send`, listens on a port, or wants input.

        It gives `False` if the run settles first. After `timeout` it raises `TimeoutError`, and the run goes on.
        """
        return was_met(self._call(_requests.to_wait_for(id, pattern, port, input, timeout)))

    def kill(self, id: str, signal: str | None = None) -> Running | Completion:
        """Cancels a run and waits for its completion, or else only sends it a signal such as "HUP"."""
        return record_from_json(self._call(request("kill", id=id, signal=signal)))

    def send(self, id: str, text: str | bytes = "", *, keys: Sequence[str] = (), eof: bool = False) -> None:
        """Gives a run with `tty` or `open_stdin` the text as it is, and then keys such as "enter" or "ctrl-c"."""
        self._call(request("send", as_bytes("text", text), id=id, keys=keys, eof=eof))

    def stream(self, id: str, stream: StreamName | None = None, *, follow: bool = True) -> Generator[Chunk, None, None]:
        """A run's exact output from its first byte, until the run has settled or else as far as it is stored."""
        return self._chunks(request("stream", id=id, stream=stream, follow=follow))

    def read(self, id: str, stream: StreamName | None = None) -> bytes:
        """All of a run's output that is stored so far, exactly."""
        return b"".join(chunk.data for chunk in self.stream(id, stream, follow=False))

    def query(self, id: str, **options: Unpack[QueryOptions]) -> Excerpt:
        """A part of a run's output, as plain text."""
        return Excerpt.from_json(self._call(_requests.to_query(id, options)))

    def narrate(self, id: str, *, budget: int | None = None) -> str:
        """A run in at most `budget` characters, for a model: its outcome, notes, and the output's start and end."""
        return str(self._call(request("narrate", id=id, budget=budget)))

    def screen(self, id: str) -> str:
        """What a person would see of a run now."""
        return str(self._call(request("screen", id=id)))

    def changes(self, id: str) -> list[Change]:
        """Every path that a run has changed."""
        return [Change.from_json(it) for it in self._call(request("changes", id=id))]

    def diff(self, id: str) -> bytes:
        """A run's changes, as a patch that `git apply` takes."""
        return b"".join(chunk.data for chunk in self._chunks(request("diff", id=id)))

    def undo(self, id: str, *, paths: Sequence[StrPath] | None = None, force: bool = False) -> Completion:
        """Puts back what a run has changed. That is a run too, which is denied if a path has changed since."""
        return Completion.from_json(self._call(request("undo", id=id, paths=paths, force=force)))

    def _run(self, to_run: Request) -> Completion:
        return Completion.from_json(self._call(to_run))

    def _call(self, request: Request) -> Any:
        call = self._connection.call(request, self._ask)
        try:
            return call.result.result()
        finally:
            _stop(call)

    def _chunks(self, request: Request) -> Generator[Chunk, None, None]:
        call = self._connection.call(request)
        try:
            while chunk := call.next_chunk().result():
                call.order("more")
                yield chunk
                call.check_that_it_can_end()
            call.result.result()
        finally:
            call.order("cancel")


class Session(Client):
    """Runs commands that follow on from each other: the directory, variables, `/tmp` and background jobs are kept.

    Without a `name` it ends when it is closed. With one it is the session that `tollrun run --session NAME` has in
    this workspace, which outlasts this program until `end` is called or it has been idle for long.
    """

    name: str

    def __init__(self, name: str | None = None, **options: Unpack[ClientOptions]) -> None:
        self.name = self._open(options, _requests.session_for(name))["session"]

    def end(self) -> None:
        """Cancels the session's runs and jobs, and forgets what it has kept. The next command starts afresh."""
        self._call(request("endSession"))


class Run:
    """A command that was started. Iterate over it for its output as that comes.

    Leaving a `with` block stops it, and so does closing its client, unless it was detached.
    """

    def __init__(self, client: Client, call: Call, id: str) -> None:
        self._client, self._call, self._is_detached = client, call, False
        self.id = id

    def wait(self, *, timeout: Duration | None = None) -> Completion:
        """Gives the completion. Ctrl-C stops the command. After `timeout` it raises `TimeoutError`, and that goes on."""
        self._call.check_that_it_can_end()
        try:
            if timeout is not None and not self._call.result.done():
                self._client.wait(self.id, timeout=timeout)
            return Completion.from_json(self._call.result.result())
        except KeyboardInterrupt:
            self.__exit__()
            raise

    def cancel(self) -> None:
        """Sends SIGTERM, and SIGKILL two seconds later. It does not wait."""
        self._call.order("cancel")

    def kill(self) -> None:
        """Sends SIGKILL at once. It does not wait."""
        self._call.order("abort")

    def detach(self) -> None:
        """Lets the command go on after its client is closed, and after this program has ended or been killed."""
        self._is_detached = True
        self._call.order("detach")
        if not self._call.result.done():
            # Messages are taken in order, so after this answer the order holds even if this program is killed.
            self._client.show(self.id)

    def send(self, text: str | bytes = "", *, keys: Sequence[str] = (), eof: bool = False) -> None:
        """See `Client.send`."""
        self._client.send(self.id, text, keys=keys, eof=eof)

    def wait_for(
        self,
        pattern: str | None = None,
        *,
        port: int | None = None,
        input: bool = False,
        timeout: Duration | None = None,
    ) -> bool:
        """See `Client.wait_for`."""
        return self._client.wait_for(self.id, pattern, port=port, input=input, timeout=timeout)

    def __iter__(self) -> Iterator[Chunk]:
        return self._client.stream(self.id)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if not self._is_detached:
            _stop(self._call)


def _stop(call: Call) -> None:
    """Cancels a call that is still open, and waits for its end. A further Ctrl-C takes the grace period away."""
    if not call.is_open():
        return
    call.order("cancel")
    try:
        call.result.exception()
    finally:
        call.order("abort")
