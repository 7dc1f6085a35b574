"""Stop between rounds on SIGTERM."""

import signal
import threading
from typing import Any

from lightning import Callback, Trainer

from fedgraph.errors import Signalled


class StopOnSignal(Callback):
    """Takes the place of Lightning's handler, which issues a collective that can hang."""

    asked = False

    def on_train_start(self, *_: Any) -> None:
        self.asked = False
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, lambda *_: setattr(self, "asked", True))

    def on_train_batch_start(self, trainer: Trainer, *_: Any) -> None:
        if trainer.strategy.reduce_boolean_decision(self.asked, all=False):
            raise Signalled(f"Stopped by a signal after round {trainer.current_epoch}.")


def raise_if_signalled(trainer: Trainer) -> None:
    """After a fit, act on a signal that came when no further round was left to stop."""
    callbacks = trainer.callbacks  # type: ignore[attr-defined]
    if any(isinstance(callback, StopOnSignal) and callback.asked for callback in callbacks):
        raise Signalled("Stopped by a signal.")
