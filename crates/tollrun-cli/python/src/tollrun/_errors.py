"""What a call can raise. How a command ends is never among it."""

from __future__ import annotations

import logging
import re
from typing import Any


class TollrunError(Exception):
    """tollrun could not do what was asked, or its process has ended."""


class ArgumentError(TollrunError, TypeError, ValueError):
    """An argument has the wrong type or value. The message starts with its name, and nothing has run."""


class NotFoundError(TollrunError, LookupError):
    """No run has that id, or its output has been removed."""


def wrong(argument: str, why: object) -> ArgumentError:
    snake_case = re.sub("[A-Z]", lambda capital: "_" + capital[0].lower(), argument)
    return ArgumentError(f"{snake_case}: {why}")


def from_json(error: dict[str, Any]) -> TollrunError:
    if "argument" in error:
        return wrong(error["argument"], error["message"])
    return (NotFoundError if error["code"] == "notFound" else TollrunError)(error["message"])


def report_a_failed_approval(error: BaseException) -> None:
    """A refusal's reason is stored and may be shown to a model, so the error's own text goes to the log instead."""
    logging.getLogger("tollrun").error("the approve function raised, so the answer is no", exc_info=error)
