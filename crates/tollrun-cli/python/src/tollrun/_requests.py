"""Turns arguments into the protocol's messages. The binary checks their values, so that every language gets the same
answers."""

from __future__ import annotations

import json
import math
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from ._errors import wrong
from ._options import ClientOptions, OneRunOptions, QueryOptions, RunOptions

PROTOCOL = 1
# The binary hangs up on a longer message, which would end the client's other calls too.
MAX_PARAMS_BYTES = (8 << 20) - 100
MAX_PAYLOAD_BYTES = 256 << 20


@dataclass(frozen=True)
class Request:
    method: str
    params: bytes
    payload: bytes | None = None

    def message(self, call: int) -> bytes:
        length = b"" if self.payload is None else b',"bytes":%d' % len(self.payload)
        line = b'{"call":%d,"method":"%b","params":%b%b}\n' % (call, self.method.encode(), self.params, length)
        return line + (self.payload or b"")


def request(method: str, payload: bytes | None = None, /, **params: object) -> Request:
    members = {name: _member(name, value) for name, value in params.items() if value is not None}
    encoded = b"{%b}" % b",".join(members.values())
    if len(encoded) > MAX_PARAMS_BYTES:
        raise wrong(max(members, key=lambda name: len(members[name])), "it is too long; put that much in a file")
    return Request(method, encoded, payload)


def to_open(options: Mapping[str, Any], session: str | bool) -> Request:
    check_names(options, ClientOptions)
    params = dict(options, protocol=PROTOCOL, session=session)
    params.pop("state_dir", None)
    approve = params.pop("approve", None)
    if approve is not None and not callable(approve):
        raise wrong("approve", "give a function that takes a Question, and returns True or False")
    return request("open", **params, approves=approve is not None)


def session_for(name: object) -> str | bool:
    if not isinstance(name, str | None):
        raise wrong("name", f"give text, not {type(name).__name__}")
    return True if name is None else name


def to_run(command: object, options: Mapping[str, Any], *, sync: bool = False) -> Request:
    check_names(options, RunOptions)
    params = dict(options, command=command, sync=sync)
    return request("run", as_bytes("stdin", params.pop("stdin", None)), **params)


def to_start(command: object, options: Mapping[str, Any]) -> Request:
    """A run that has a handle may be detached, so its record is synced."""
    split = not options.get("tty") if options.get("split") is None else options["split"]
    return to_run(command, {**options, "split": split}, sync=True)


def to_query(id: str, options: Mapping[str, Any]) -> Request:
    check_names(options, QueryOptions)
    return request("query", id=id, **options)


def to_wait_for(id: str, pattern: object, port: object, input: object, timeout: object) -> Request:
    if pattern is None and port is None and not input:
        raise wrong("pattern", "give one, or a port, or input=True; `wait` waits for the run's end")
    return request("wait", id=id, pattern=pattern, port=port, input=input, timeout=timeout)


def for_one_run(command: object, options: Mapping[str, Any]) -> tuple[dict[str, Any], Request]:
    """Gives the client's options, and the request."""
    check_names(options, OneRunOptions)
    of_the_run = {name: value for name, value in options.items() if name in RunOptions.__annotations__}
    return {name: value for name, value in options.items() if name not in of_the_run}, to_run(command, of_the_run)


def check_names(options: Mapping[str, Any], known: type) -> None:
    for name in options:
        if name not in known.__annotations__:
            raise wrong(name, f"there is no such argument here; there are {', '.join(known.__annotations__)}")


def as_bytes(name: str, value: object) -> bytes | None:
    if value is None:
        return None
    if not isinstance(value, str | bytes | bytearray | memoryview):
        raise wrong(name, f"give text or bytes, not {type(value).__name__}")
    encoded = _utf8(name, value) if isinstance(value, str) else bytes(value)
    if len(encoded) > MAX_PAYLOAD_BYTES:
        raise wrong(name, "it is over 256 MiB; put that much in a file")
    return encoded


def _member(name: str, value: object) -> bytes:
    key = re.sub("_(.)", lambda after: after[1].upper(), name)
    if isinstance(value, Mapping) and not all(isinstance(it, str) for it in value):
        raise wrong(name, "each key must be text")
    try:
        text = json.dumps("none" if value == math.inf else value, ensure_ascii=False, allow_nan=False, default=_plain)
    except (TypeError, ValueError, RecursionError) as error:
        raise wrong(name, error) from None
    return _utf8(name, f'"{key}":{text}')


def _utf8(name: str, text: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError:
        # The original error holds the whole text, which may be a secret.
        pass
    raise wrong(name, "it has a lone surrogate, and so is not Unicode text")


def _plain(value: object) -> object:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"{type(value).__name__} cannot be used here")
