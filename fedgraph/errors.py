"""The errors that the command line reports in one line, without a traceback."""

import re

# All that a terminal acts on but tabs and line feeds, and the marks that reverse a line's order.
CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def visible(text: str) -> str:
    """The text with each control character spelled out, as in `\\x1b`."""
    return CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


class FedGraphError(ValueError):
    """Input or a setting that cannot be used. The message names the cause and the remedy."""

    def __str__(self) -> str:
        return visible(super().__str__())


class RunStopped(FedGraphError):
    """A run ended before its last round, on a signal or for want of a quorum."""


class Signalled(RunStopped):
    """A run was told to stop, so a command of many runs must not start the next."""


def require(condition: object, message: str) -> None:
    """Raise a `FedGraphError` with `message` unless `condition` holds."""
    if not condition:
        raise FedGraphError(message)


class Refusal(FedGraphError):
    """A site will not do what it was asked. The coordinator hears why, so it quotes no data."""


def refuse_unless(condition: object, message: str) -> None:
    """Raise a `Refusal` with `message` unless `condition` holds."""
    if not condition:
        raise Refusal(message)
