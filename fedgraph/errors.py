"""The errors that the command line reports in one line, without a traceback."""


class FedGraphError(ValueError):
    """Input or a setting that cannot be used. The message names the cause and the remedy."""


class RunStopped(FedGraphError):
    """A run ended before its last round, on a signal or for want of a quorum."""


def require(condition: object, message: str) -> None:
    """Raise a `FedGraphError` with `message` unless `condition` holds."""
    if not condition:
        raise FedGraphError(message)
