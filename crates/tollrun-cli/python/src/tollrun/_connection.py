"""Runs `tollrun rpc`, and carries messages to and from it.

One thread writes and one reads. So no caller ever blocks here, and a KeyboardInterrupt cannot cut a message in half.
Results are `concurrent.futures.Future`s, for which both threads and asyncio can wait.
"""

from __future__ import annotations

import atexit
import itertools
import json
import os
import socket
import subprocess
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeAlias

from . import _binary, _errors
from ._errors import TollrunError
from ._requests import Request, request
from ._values import Chunk, Question

Ask: TypeAlias = Callable[[Question, Callable[[object], None], "Future[Any]"], None]
"""Takes a question, a function to call with the answer or with the exception that came instead, and the run's result."""

RECEIVED_AT_ONCE = 256 << 10
_open_connections: set[Connection] = set()
# A fork waits for this, since its child would keep the descriptors of a connection that is not listed yet.
_starting = threading.RLock()


def _new_future() -> Future[Any]:
    future: Future[Any] = Future()
    # From now on, a waiter that gives up cannot cancel it for the others.
    future.set_running_or_notify_cancel()
    return future


class Call:
    """A request that has been sent."""

    def __init__(self, connection: Connection, number: int, ask: Ask | None) -> None:
        self._connection, self._number, self._ask = connection, number, ask
        self.result = _new_future()
        # It gives a run's record once that has started, or `None` if the result comes first.
        self.started: Future[dict[str, Any] | None] = _new_future()
        self._unfilled: Future[Chunk | None] = _new_future()
        self._chunks = deque([self._unfilled])

    def is_open(self) -> bool:
        """In a forked child no call is, since all are the parent's."""
        return self._connection.is_ours() and not self.result.done()

    def order(self, order: str, **params: object) -> None:
        if self.is_open():
            self._connection.send(request(order, **params).message(self._number))

    def next_chunk(self) -> Future[Chunk | None]:
        """Wait for each before you ask for the next. After the last comes `None`."""
        return self._chunks.popleft()

    def check_that_it_can_end(self) -> None:
        self._connection.check_the_process()

    def _take(self, message: dict[str, Any], payload: bytes) -> None:
        if "started" in message:
            self.started.set_result(message["started"])
        elif "chunk" in message:
            filled, self._unfilled = self._unfilled, _new_future()
            self._chunks.append(self._unfilled)
            filled.set_result(Chunk(message["chunk"], payload))
        elif "question" in message and self._ask:
            number = message["question"]["number"]
            self._ask(Question.from_json(message["question"]), partial(self._answer, number), self.result)

    def _answer(self, question: int, answer: object) -> None:
        reason = None
        if isinstance(answer, BaseException):
            reason = f"the approve function raised {type(answer).__name__}"
        elif not isinstance(answer, bool):
            reason = f"the approve function returned {type(answer).__name__}, and not True or False"
        self.order("answer", question=question, allow=answer is True, reason=reason)

    def _finish(self, result: object, error: TollrunError | None) -> None:
        if error:
            self.result.set_exception(error)
        else:
            self.result.set_result(result)
        self._unfilled.set_result(None)
        if not self.started.done():
            self.started.set_result(None)


class Connection:
    def __init__(self, state_dir: object) -> None:
        if not isinstance(state_dir, str | os.PathLike | None):
            raise _errors.wrong("state_dir", f"give a path, not {type(state_dir).__name__}")
        words = [_binary.find(), "rpc", *([] if state_dir is None else [f"--state-dir={os.fspath(state_dir)}"])]
        self._owner = os.getpid()
        self._numbers = itertools.count(1)
        self._calls: dict[int, Call] = {}
        self._unsent: SimpleQueue[bytes | None] = SimpleQueue()
        self._refusal: str | None = None
        self._closed: Future[None] = _new_future()
        with _starting:
            self._socket, self._process = _start_the_binary(words)
            self._start_the_threads()

    def _start_the_threads(self) -> None:
        try:
            _open_connections.add(self)
            for work in self._write, self._read:
                threading.Thread(target=work, name="tollrun", daemon=True).start()
        except BaseException as error:
            # The program's exit would otherwise wait for a reader that does not exist.
            _open_connections.discard(self)
            self._unsent.put(None)
            self._process.kill()
            self._process.wait()
            if isinstance(error, RuntimeError):
                raise TollrunError(f"a client needs two threads, and Python says: {error}") from error
            raise

    def call(self, request: Request, ask: Ask | None = None) -> Call:
        self.check_the_process()
        number = next(self._numbers)
        call = self._calls[number] = Call(self, number, ask)
        # The call is listed before this check. So if the binary ends now, either this or the reader fails it.
        if self._refusal is None:
            self.send(request.message(number))
        elif self._calls.pop(number, None):
            call._finish(None, TollrunError(self._refusal))
        return call

    def send(self, message: bytes) -> None:
        self._unsent.put(message)

    def is_ours(self) -> bool:
        return os.getpid() == self._owner

    def check_the_process(self) -> None:
        if not self.is_ours():
            raise TollrunError("this client belongs to the process that this one was forked from; make a new one")

    def close(self) -> Future[None]:
        """The future is done when nothing is left but detached runs."""
        if self._refusal is None:
            closing = self.call(request("close")).result
            self._refusal = "this client is closed; make a new one"
            closing.add_done_callback(self._do_not_wait_for_detached_runs)
        return self._closed

    def _do_not_wait_for_detached_runs(self, closing: Future[Any]) -> None:
        if not closing.exception() and closing.result()["detached"]:
            self._closed.set_result(None)

    def _write(self) -> None:
        while message := self._unsent.get():
            # If the binary has gone, the reader says so.
            with suppress(OSError):
                self._socket.sendall(message, getattr(socket, "MSG_NOSIGNAL", 0))
            del message
        self._socket.close()

    def _read(self) -> None:
        complaint = ""
        try:
            for message, payload in _messages(self._socket):
                if "call" not in message:
                    continue
                if "result" not in message and "error" not in message:
                    if call := self._calls.get(message["call"]):
                        call._take(message, payload)
                elif call := self._calls.pop(message["call"], None):
                    error = _errors.from_json(message["error"]) if "error" in message else None
                    call._finish(message.get("result"), error)
        except Exception as error:
            complaint = f"its messages could not be read ({error!r}). "
            self._process.terminate()
        self._unsent.put(None)
        complaint += self._process.communicate()[1].decode(errors="replace").strip()
        self._fail_all(f"tollrun has ended with status {self._process.returncode}" + (complaint and f": {complaint}"))
        _open_connections.discard(self)
        if not self._closed.done():
            self._closed.set_result(None)

    def _fail_all(self, why: str) -> None:
        self._refusal = self._refusal or f"{why}; make a new client"
        for number in list(self._calls):
            if call := self._calls.pop(number, None):
                record = call.started.result() if call.started.done() else None
                hint = f"; `show({record['id']!r})` on a new client says what became of the run" if record else ""
                call._finish(None, TollrunError(why + hint))

    def _forget_in_a_forked_child(self) -> None:
        """The binary notices its client's death only when the last copy of the socket is closed."""
        self._socket.close()
        self._refusal, self._closed = "this process was forked", _new_future()
        self._closed.set_result(None)
        # That is the parent's child, so this process must not warn that it still runs.
        self._process.returncode = 0


def _start_the_binary(words: list[str]) -> tuple[socket.socket, subprocess.Popen[bytes]]:
    ours, theirs = socket.socketpair()
    # A default timeout is for the program's own sockets, and would make these two non-blocking.
    ours.setblocking(True)
    theirs.setblocking(True)
    with theirs:
        try:
            # In a session of its own it misses the terminal's Ctrl-C, which is this program's to handle.
            end, pipe = theirs.fileno(), subprocess.PIPE
            return ours, subprocess.Popen(words, bufsize=0, stdin=end, stdout=end, stderr=pipe, start_new_session=True)
        except OSError as error:
            ours.close()
            raise TollrunError(f"{words[0]} cannot be started: {error.strerror}") from error


def _messages(source: socket.socket) -> Iterator[tuple[dict[str, Any], bytes]]:
    """A buffered file would do this too, but a fork or the interpreter's exit can find its lock held."""
    received = bytearray()

    def receive() -> bool:
        with suppress(ConnectionResetError):
            if piece := source.recv(RECEIVED_AT_ONCE):
                received.extend(piece)
                return True
        return False

    while True:
        searched = 0
        while (end := received.find(b"\n", searched)) < 0:
            searched = len(received)
            if not receive():
                return
        message = json.loads(received[:end])
        after = end + 1 + message.get("bytes", 0)
        while len(received) < after:
            if not receive():
                return
        payload = bytes(received[end + 1 : after])
        del received[:after]
        yield message, payload


@atexit.register
def _close_all() -> None:
    for closed in [connection.close() for connection in list(_open_connections)]:
        closed.result()


def _forget_all() -> None:
    _starting.release()
    while _open_connections:
        _open_connections.pop()._forget_in_a_forked_child()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_starting.acquire, after_in_parent=_starting.release, after_in_child=_forget_all)
