"""What a call can raise. How a command ends is never among it."""

from __future__ import annotations

import re
from typing import Any


class TollrunError(Exception):
    """tollrun could not do what was asked, or its process has ended."""


class ArgumentError(TollrunError, TypeError, ValueError):
    """An argument has the wrong type or value. The message starts with its name, and nothing has run."""


class NotFoundError(TollrunError, LookupError):
    """No run has that id, or its output has been removed."""


def wrong(argument: str, why: object) -> ArgumentError:
    return ArgumentError(f"{argument}: {why}")


def from_json(error: dict[str, Any]) -> TollrunError:
    if "argument" in error:
        snake_case = re.sub("[A-Z]", lambda capital: "_" + capital[0].lower(), error["argument"])
        return wrong(snake_case, error["message"])
    return (NotFoundError if error["code"] == "notFound" else TollrunError)(error["message"])
