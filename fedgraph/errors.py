"""The errors that the command line reports in one line, without a traceback."""


class FedGraphError(ValueError):
    """Input or a setting that cannot be used. The message names the cause and the remedy."""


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
