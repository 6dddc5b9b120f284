"""A sandbox for deepagents. Install it with `pip install "tollrun[deepagents]"`.

with tollrun.Session(workspace=".") as shell:
    agent = create_deep_agent(model, backend=TollrunSandbox(shell))
"""

from __future__ import annotations

import asyncio
import math
import posixpath
import stat
from contextlib import closing

from deepagents.backends.protocol import ExecuteResponse, FileDownloadResponse, FileUploadResponse, GlobResult
from deepagents.backends.sandbox import BaseSandbox

from ._async import AsyncClient
from ._completion import Completion
from ._errors import wrong
from ._frameworks import exit_status, with_notes
from ._sync import Session

__all__ = ["TollrunSandbox"]

# The framework reads files through `execute`, in pieces of up to 500 KiB that it encodes as JSON.
MOST_OUTPUT_BYTES = 4 << 20
MOST_FILE_BYTES = 256 << 20
# Errors are told apart by their English text.
IN_ENGLISH = {"LC_ALL": "C"}
ERRORS = {
    "No such file or directory": "file_not_found",
    "Permission denied": "permission_denied",
    "Read-only file system": "permission_denied",
    "Is a directory": "is_directory",
    "Not a directory": "invalid_path",
    "File name too long": "invalid_path",
}


class TollrunSandbox(BaseSandbox):
    """Runs an agent's commands in a session. Its file tools are commands there too, so the policy holds for them.

    Paths are absolute, and are the host's own: `session.workspace` is where the agent can write.
    """

    def __init__(self, session: Session) -> None:
        if not isinstance(session, Session):
            raise wrong("session", "give a tollrun.Session, which also serves an agent that uses asyncio")
        self._session = session

    @property
    def id(self) -> str:
        return self._session.name

    def execute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        return self._response(self._session.run(command, timeout=_seconds(timeout), tail=0))

    async def aexecute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        # In a thread, as the base class has it, the command would go on after its task was cancelled.
        done = await AsyncClient._beside(self._session).run(command, timeout=_seconds(timeout), tail=0)
        return await asyncio.to_thread(self._response, done)

    def glob(self, pattern: str, path: str | None = None) -> GlobResult:
        # The base class would search the whole machine.
        return super().glob(pattern, path or self._session.workspace)

    async def aglob(self, pattern: str, path: str | None = None) -> GlobResult:
        return await super().aglob(pattern, path or self._session.workspace)

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        return [FileUploadResponse(path, self._upload(path, content)) for path, content in files]

    def download_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        return [self._download(path) for path in paths]

    def _response(self, done: Completion) -> ExecuteResponse:
        output = bytearray()
        if done.output_bytes:
            with closing(self._session.stream(done.id)) as chunks:
                while len(output) < MOST_OUTPUT_BYTES and (chunk := next(chunks, None)):
                    output += chunk.data
        text = output[:MOST_OUTPUT_BYTES].decode(errors="replace")
        # The framework parses what its own commands print, so a note goes only with a failure.
        text = with_notes(text, done) if done.failed else text
        return ExecuteResponse(text, exit_status(done), truncated=done.output_bytes > MOST_OUTPUT_BYTES)

    def _upload(self, path: str, content: bytes) -> str | None:
        if not _is_valid(path):
            return "invalid_path"
        if len(content) > MOST_FILE_BYTES:
            return "the file is over 256 MiB"
        done = self._session.run(["mkdir", "-p", posixpath.dirname(path)], env=IN_ENGLISH)
        if not done.failed:
            done = self._session.run(["dd", "bs=64k", f"of={path}"], stdin=content, env=IN_ENGLISH)
        return _error(done) if done.failed else None

    def _download(self, path: str) -> FileDownloadResponse:
        if not _is_valid(path):
            return FileDownloadResponse(path, error="invalid_path")
        done = self._session.run(["stat", "-L", "-c", "%f %s", path], env=IN_ENGLISH)
        if not done.failed:
            mode, size = done.tail.split()[-2:]
            if refusal := _refusal(int(mode, 16), int(size)):
                return FileDownloadResponse(path, error=refusal)
            done = self._session.run(["cat", path], env=IN_ENGLISH, split=True)
        if done.failed:
            return FileDownloadResponse(path, error=_error(done))
        return FileDownloadResponse(path, self._session.read(done.id, "stdout"))


def _seconds(timeout: int | None) -> float | None:
    return math.inf if timeout == 0 else timeout


def _is_valid(path: str) -> bool:
    """A path that starts with a slash also cannot be taken for an option."""
    return path.startswith("/") and "\0" not in path


def _refusal(mode: int, size: int) -> str | None:
    if stat.S_ISDIR(mode):
        return "is_directory"
    if not stat.S_ISREG(mode):
        return "invalid_path"
    # Root could read it all the same, and an agent should get one answer whoever runs it.
    if not mode & 0o444:
        return "permission_denied"
    return "the file is over 256 MiB" if size > MOST_FILE_BYTES else None


def _error(done: Completion) -> str:
    if done.denied or done.denials:
        return "permission_denied"
    known = (code for text, code in ERRORS.items() if done.tail.rstrip().endswith(text))
    return next(known, with_notes(done.tail, done).strip())
