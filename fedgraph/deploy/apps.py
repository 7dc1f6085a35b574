"""Flower apps, for `flwr run` on a SuperLink and SuperNodes.

That way ships its code with each job, so no policy can bind it. Flower starts a process for every
message, so torch is imported late.
"""

import gc
import logging
from pathlib import Path
from typing import TYPE_CHECKING

from flwr.app import ConfigRecord, Context, Message
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp

from fedgraph.deploy import wire
from fedgraph.deploy.job import Job
from fedgraph.deploy.member import Member
from fedgraph.deploy.transport.envelope import unwrap, wrap
from fedgraph.deploy.transport.grid import GridLink
from fedgraph.errors import require
from fedgraph.run.config import Config, read_config

if TYPE_CHECKING:
    from fedgraph.deploy.work import Work


def server_app(config: Path) -> ServerApp:
    """The coordinator's app for the method in `config`."""
    app = ServerApp()

    @app.main()
    def main(grid: Grid, context: Context) -> None:
        from fedgraph.deploy.coordinator import Coordinator

        _log_through_flower()
        given = context.run_config
        names = [name.strip() for name in str(given["sites"]).split(",") if name.strip()]
        require(names, "Name the sites: --run-config \"sites='north,south'\".")
        output = Path(str(given["output"]))
        require(
            output.is_absolute(),
            "Give an absolute folder for the results: --run-config \"output='/srv/results'\".",
        )
        checkpoints = (str(given.get(key, "")) or None for key in ("resume", "warm-start"))
        coordinator = Coordinator("app", job_config(config, context), names, output, *checkpoints)
        timeout = float(given["timeout"])
        coordinator.run(GridLink(grid, names, timeout), timeout)

    return app


def client_app(config: Path) -> ClientApp:
    """The sites' app for the method in `config`."""
    app = ClientApp()

    @app.query("name")
    def name(message: Message, context: Context) -> Message:
        return Message(wrap(str(context.node_config["name"]).encode()), reply_to=message)

    @app.query()
    def answer(message: Message, context: Context) -> Message:
        gc.disable()  # The process ends after this message, and most of its time goes on imports.
        _log_through_flower()
        reply = _answer(config, unwrap(message.content), context)
        gc.freeze()
        return Message(wrap(reply), reply_to=message)

    return app


def job_config(path: Path, context: Context, *layers: Config) -> Config:
    """The app's config, with the seed and rounds of `flwr run --run-config`."""
    from fedgraph.run.build import resolve

    given = context.run_config
    rounds = {} if given["rounds"] == "" else {"max_epochs": given["rounds"]}
    run = {"seed_everything": given["seed"], "trainer": rounds}
    return resolve(read_config(path), run, *layers)


class NodeHost:
    """A SuperNode: its node config decides for the site, and the app's config is the job."""

    def __init__(self, config: Path, context: Context) -> None:
        self.config, self.context = config, context
        self.name = str(context.node_config["name"])

    def min_sites(self) -> int:
        return 2

    def work_on(self, job: Job) -> "Work":
        from fedgraph.deploy.work import LEDGER, SiteSettings, Work
        from fedgraph.privacy.ledger import Ledger

        job.check_version()
        own = self.context.node_config
        share_words = own.get("share-words", False)
        require(isinstance(share_words, bool), "`share-words` must be true or false, unquoted.")
        settings = SiteSettings(
            self.name,
            Path(str(own["data"])).expanduser(),
            output := Path(str(own["output"])).expanduser(),
            min_group_size=int(own.get("min-group-size", SiteSettings.min_group_size)),
            share_words=bool(share_words),
            log_uploads=bool(own.get("log-uploads", True)),
            device=str(own.get("device", "cpu")),
            resident=False,
            ledger=Ledger(output / LEDGER),
        )
        # A site's own config may say how to read its files, and nothing about the method.
        reading = [{"data": read_config(str(own["config"]))["data"]}] if "config" in own else []
        return Work(job_config(self.config, self.context, *reading), settings)


def _answer(config: Path, request: bytes, context: Context) -> bytes:
    member = Member(NodeHost(config, context))
    if kept := context.state.config_records.get("masker"):
        member.masker.secrets = wire.decode(kept["secrets"])  # type: ignore[arg-type]
    reply = member.handle(request)
    context.state["masker"] = ConfigRecord({"secrets": wire.encode(member.masker.secrets)})
    return reply


def _log_through_flower() -> None:
    logging.getLogger("fedgraph").parent = logging.getLogger("flwr")
    logging.getLogger("fedgraph").setLevel(logging.INFO)
