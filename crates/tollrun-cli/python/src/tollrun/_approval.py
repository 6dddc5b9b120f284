"""Calls the user's approve function. Nothing here is a client's method, so an open call does not keep one alive."""

from __future__ import annotations

import asyncio
import inspect
import logging
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

from ._options import Approve
from ._values import Question

# An event loop holds its tasks only weakly.
_waiting: set[Future[None]] = set()


def ask_in_a_thread(
    approve: Approve | None,
    loop: asyncio.AbstractEventLoop | None,
    question: Question,
    answer: Callable[[object], None],
    result: Future[Any],
) -> None:
    """The function may wait for a person for ever, so its thread is a daemon. What it gives to await goes to `loop`."""

    def fail(error: BaseException) -> None:
        # A refusal's reason is stored and may be shown to a model, so the error's own text goes to the log instead.
        logging.getLogger("tollrun").error("the approve function raised, so the answer is no", exc_info=error)
        answer(error)

    async def wait_for(given: Awaitable[object]) -> None:
        try:
            answer(await given)
        except asyncio.CancelledError as cancelled:
            answer(cancelled)
            raise
        except Exception as error:
            fail(error)

    def withdraw(task: Future[None]) -> None:
        _waiting.discard(task)
        # The loop may have been closed.
        with suppress(RuntimeError):
            task.cancel()

    def ask() -> None:
        try:
            given = approve(question) if approve else False
            if loop and inspect.isawaitable(given):
                task = asyncio.run_coroutine_threadsafe(wait_for(given), loop)
                _waiting.add(task)
                result.add_done_callback(lambda _: withdraw(task))
            else:
                answer(given)
        except BaseException as error:
            fail(error)

    threading.Thread(target=ask, name="tollrun-approve", daemon=True).start()
