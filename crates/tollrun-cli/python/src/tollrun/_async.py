"""The client for asyncio. `_sync` has the same methods, and describes each."""

from __future__ import annotations

import asyncio
import weakref
from collections.abc import AsyncGenerator, AsyncIterator, Mapping, Sequence
from concurrent.futures import Future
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
from ._sync import Client
from ._values import Change, Chunk, Excerpt, Running, record_from_json, was_met

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack


async def arun(command: CommandLine, **options: Unpack[OneRunOptions]) -> Completion:
    """Runs one command to its completion. Cancelling the task stops the command."""
    of_the_client, to_run = _requests.for_one_run(command, options)
    async with AsyncClient(**of_the_client) as client:
        return Completion.from_json(await client._call(to_run))


class AsyncClient:
    """`Client`, for asyncio. Tasks and event loops can share it.

    A wrong workspace or policy is raised by `async with`, or else by the first call.
    """

    workspace: str
    """The workspace's real path. It is known after `async with`, or the first call."""

    _owner: Client

    def __init__(self, **options: Unpack[ClientOptions]) -> None:
        self._open(options, session=False)

    def _open(self, options: Mapping[str, Any], session: str | bool) -> None:
        to_open = _requests.to_open(options, session)
        self._approve = options.get("approve")
        self._connection = Connection(options.get("state_dir"))
        weakref.finalize(self, self._connection.close)
        self._opening: Future[dict[str, Any]] | None = self._connection.call(to_open).result

    @classmethod
    def _beside(cls, client: Client) -> Self:
        """Gives the same client, for asyncio."""
        self = cls.__new__(cls)
        self._approve, self._connection, self._opening = client._approve, client._connection, None
        # The connection closes when that client is dropped.
        self.workspace, self._owner = client.workspace, client
        return self

    async def close(self) -> None:
        """Cancels the runs that were not detached, and waits until they have settled."""
        await asyncio.wrap_future(self._connection.close())

    async def __aenter__(self) -> Self:
        await self._until_open()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def run(self, command: CommandLine, **options: Unpack[RunOptions]) -> Completion:
        """Runs a command to its completion. A cancelled task ends once the command has stopped."""
        return Completion.from_json(await self._call(_requests.to_run(command, options)))

    async def start(self, command: CommandLine, **options: Unpack[RunOptions]) -> AsyncRun:
        """Returns once the command runs, or has settled without running."""
        call = await self._send(_requests.to_start(command, options))
        try:
            record = await asyncio.wrap_future(call.started) or call.result.result()
        except BaseException:
            await _stop(call)
            raise
        return AsyncRun(self, call, record["id"])

    async def show(self, id: str) -> Running | Completion:
        """Where a run stands."""
        return record_from_json(await self._call(request("show", id=id)))

    async def runs(self, *, limit: int | None = None, running: bool = False) -> list[Running | Completion]:
        """The workspace's newest runs, 20 by default, or only those that are running."""
        return [record_from_json(it) for it in await self._call(request("list", limit=limit, running=running))]

    async def wait(self, id: str, *, timeout: Duration | None = None) -> Completion:
        """Waits until a run has settled. After `timeout` it raises `TimeoutError`, and the run goes on."""
        waited = await self._call(request("wait", id=id, timeout=timeout))
        was_met(waited)
        return Completion.from_json(waited["record"])

    async def wait_for(
        self,
        id: str,
        pattern: str | None = None,
        *,
        port: int | None = None,
        input: bool = False,
        timeout: Duration | None = None,
    ) -> bool:
        """See `Client.wait_for`."""
        to_wait = _requests.to_wait_for(id, pattern, port, input, timeout)
        return was_met(await self._call(to_wait))

    async def kill(self, id: str, signal: str | None = None) -> Running | Completion:
        """Cancels a run and waits for its completion, or else only sends it a signal such as "HUP"."""
        return record_from_json(await self._call(request("kill", id=id, signal=signal)))

    async def send(self, id: str, text: str | bytes = "", *, keys: Sequence[str] = (), eof: bool = False) -> None:
        """Gives a run with `tty` or `open_stdin` the text as it is, and then keys such as "enter" or "ctrl-c"."""
        await self._call(request("send", as_bytes("text", text), id=id, keys=keys, eof=eof))

    def stream(self, id: str, stream: StreamName | None = None, *, follow: bool = True) -> AsyncGenerator[Chunk, None]:
        """A run's exact output from its first byte, until the run has settled or else as far as it is stored."""
        return self._chunks(request("stream", id=id, stream=stream, follow=follow))

    async def read(self, id: str, stream: StreamName | None = None) -> bytes:
        """All of a run's output that is stored so far, exactly."""
        return b"".join([chunk.data async for chunk in self.stream(id, stream, follow=False)])

    async def query(self, id: str, **options: Unpack[QueryOptions]) -> Excerpt:
        """A part of a run's output, as plain text."""
        return Excerpt.from_json(await self._call(_requests.to_query(id, options)))

    async def narrate(self, id: str, *, budget: int | None = None) -> str:
        """A run in at most `budget` characters, for a model: its outcome, notes, and the output's start and end."""
        return str(await self._call(request("narrate", id=id, budget=budget)))

    async def screen(self, id: str) -> str:
        """What a person would see of a run now."""
        return str(await self._call(request("screen", id=id)))

    async def changes(self, id: str) -> list[Change]:
        """Every path that a run has changed."""
        return [Change.from_json(it) for it in await self._call(request("changes", id=id))]

    async def diff(self, id: str) -> bytes:
        """A run's changes, as a patch that `git apply` takes."""
        return b"".join([chunk.data async for chunk in self._chunks(request("diff", id=id))])

    async def undo(self, id: str, *, paths: Sequence[StrPath] | None = None, force: bool = False) -> Completion:
        """Puts back what a run has changed. That is a run too, which is denied if a path has changed since."""
        return Completion.from_json(await self._call(request("undo", id=id, paths=paths, force=force)))

    async def _until_open(self) -> None:
        self._connection.check_the_process()
        if self._opening:
            self._take_the_opening(await asyncio.wrap_future(self._opening))
            self._opening = None

    def _take_the_opening(self, opened: dict[str, Any]) -> None:
        self.workspace = opened["workspace"]

    async def _send(self, request: Request) -> Call:
        await self._until_open()
        return self._connection.call(request, partial(ask_in_a_thread, self._approve, asyncio.get_running_loop()))

    async def _call(self, request: Request) -> Any:
        call = await self._send(request)
        try:
            return await asyncio.wrap_future(call.result)
        finally:
            await _stop(call)

    async def _chunks(self, request: Request) -> AsyncGenerator[Chunk, None]:
        call = await self._send(request)
        try:
            while chunk := await asyncio.wrap_future(call.next_chunk()):
                call.order("more")
                yield chunk
            call.result.result()
        finally:
            call.order("cancel")


class AsyncSession(AsyncClient):
    """`Session`, for asyncio."""

    name: str
    """It is known after `async with`, or the first call."""

    def __init__(self, name: str | None = None, **options: Unpack[ClientOptions]) -> None:
        self._open(options, _requests.session_for(name))

    def _take_the_opening(self, opened: dict[str, Any]) -> None:
        super()._take_the_opening(opened)
        self.name = opened["session"]

    async def end(self) -> None:
        """Cancels the session's runs and jobs, and forgets what it has kept. The next command starts afresh."""
        await self._call(request("endSession"))


class AsyncRun:
    """`Run`, for asyncio. Use `async for` on it for its output as that comes."""

    def __init__(self, client: AsyncClient, call: Call, id: str) -> None:
        self._client, self._call, self._is_detached = client, call, False
        self.id = id

    async def wait(self, *, timeout: Duration | None = None) -> Completion:
        """Gives the completion. Cancelling stops the command. After `timeout` it raises `TimeoutError`, and that goes on."""
        self._call.check_that_it_can_end()
        try:
            if timeout is not None and not self._call.result.done():
                await self._client.wait(self.id, timeout=timeout)
            return Completion.from_json(await asyncio.wrap_future(self._call.result))
        except asyncio.CancelledError:
            await self.__aexit__()
            raise

    def cancel(self) -> None:
        """Sends SIGTERM, and SIGKILL two seconds later. It does not wait."""
        self._call.order("cancel")

    def kill(self) -> None:
        """Sends SIGKILL at once. It does not wait."""
        self._call.order("abort")

    async def detach(self) -> None:
        """Lets the command go on after its client is closed, and after this program has ended or been killed."""
        self._is_detached = True
        self._call.order("detach")
        if not self._call.result.done():
            # Messages are taken in order, so after this answer the order holds even if this program is killed.
            await self._client.show(self.id)

    async def send(self, text: str | bytes = "", *, keys: Sequence[str] = (), eof: bool = False) -> None:
        """See `Client.send`."""
        await self._client.send(self.id, text, keys=keys, eof=eof)

    async def wait_for(
        self,
        pattern: str | None = None,
        *,
        port: int | None = None,
        input: bool = False,
        timeout: Duration | None = None,
    ) -> bool:
        """See `Client.wait_for`."""
        return await self._client.wait_for(self.id, pattern, port=port, input=input, timeout=timeout)

    def __aiter__(self) -> AsyncIterator[Chunk]:
        return self._client.stream(self.id)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if not self._is_detached:
            await _stop(self._call)


async def _stop(call: Call) -> None:
    """Cancels a call that is still open, and waits for its end. A further cancel takes the grace period away."""
    if not call.is_open():
        return
    call.order("cancel")
    try:
        await asyncio.gather(asyncio.wrap_future(call.result), return_exceptions=True)
    finally:
        call.order("abort")
