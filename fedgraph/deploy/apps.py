"""The two Flower apps. Flower starts a process for every message, so torch is imported late."""

import gc
import logging
from pathlib import Path

from flwr.app import ConfigRecord, Context, Message, RecordDict
from flwr.client.mod import secaggplus_mod
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp

ROLL_CALL, PLAIN = "query.name", "query.plain"


def server_app(config: Path) -> ServerApp:
    """The coordinator's app for the method in `config`."""
    app = ServerApp()

    @app.main()
    def main(grid: Grid, context: Context) -> None:
        from fedgraph.deploy.coordinator import coordinate

        coordinate(config, grid, context)

    return app


def client_app(config: Path) -> ClientApp:
    """The sites' app for the method in `config`."""
    app = ClientApp()

    @app.query("name")
    def name(message: Message, context: Context) -> Message:
        record = ConfigRecord({"name": str(context.node_config["name"])})
        return Message(RecordDict({"site": record}), reply_to=message)

    @app.query("plain")
    def plain(message: Message, context: Context) -> Message:
        return _answer(config, message, context, masked=False)

    @app.train(mods=[secaggplus_mod])
    def masked(message: Message, context: Context) -> Message:
        return _answer(config, message, context, masked=True)

    return app


def _answer(config: Path, message: Message, context: Context, masked: bool) -> Message:
    gc.disable()  # The process ends after this message, and most of its time goes on imports.
    try:
        from fedgraph.deploy.member import answer

        return Message(answer(config, message.content, context, masked), reply_to=message)
    except Exception:
        # Flower sends an exception's text to the coordinator, and ours can quote a site's data.
        logging.getLogger("flwr").exception("This site could not answer.")
        raise RuntimeError("The site's own log says why.") from None
    finally:
        gc.freeze()
