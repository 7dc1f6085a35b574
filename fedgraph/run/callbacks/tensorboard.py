"""Losses, scores, anchors and bytes by round, and the embedding projector."""

import torch
from lightning import Callback, Trainer
from lightning.pytorch.loggers import TensorBoardLogger

from fedgraph.results.assignment import Assignment
from fedgraph.run.config import Config
from fedgraph.run.federation import Federation
from fedgraph.run.scores import score_federation

PROJECTOR_NODES = 600


class RoundLogger(Callback):
    """Log every `log_every_n_steps` rounds, with scores every `check_val_every_n_epoch`.

    Scores go straight to the loggers, never to `callback_metrics`, so that no callback can stop
    a run or choose a checkpoint by labels.
    """

    def on_train_start(self, trainer: Trainer, pl_module: Federation) -> None:
        for logger in trainer.loggers:
            if isinstance(logger, TensorBoardLogger):  # It writes hparams.yaml once, and soon.
                logger.hparams.update(_settings(pl_module.config))
        self.on_train_epoch_end(trainer, pl_module)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: Federation) -> None:
        state, interval = pl_module.state, trainer.check_val_every_n_epoch
        values = state.history[-1]
        if state.round % max(trainer.log_every_n_steps, 1):  # type: ignore[attr-defined]
            return
        if trainer.loggers and not pl_module.remote and interval and state.round % interval == 0:
            values = values | score_federation(pl_module)
        for logger in trainer.loggers:
            logger.log_metrics(values, step=state.round)


def log_settings(trainer: Trainer, config: Config, scores: dict[str, float], step: int) -> None:
    """Log the settings with the final scores, for TensorBoard's HParams page."""
    for logger in trainer.loggers:
        if isinstance(logger, TensorBoardLogger):
            logger.log_hyperparams(_settings(config), scores, step)
        else:
            logger.log_hyperparams(_settings(config))
            logger.log_metrics(scores, step)
        logger.save()


def _settings(config: Config) -> Config:
    return {key: config[key] for key in ("seed_everything", "model", "data", "trainer") if config}


def log_projector(
    trainer: Trainer,
    sample: list[Assignment],
    anchors: torch.Tensor,
    step: int,
    ids: list[int] | None = None,
) -> None:
    """Add a few sampled nodes, and the anchors marked as such, to TensorBoard's projector."""
    share = min(1, PROJECTOR_NODES / max(sum(len(part.ids) for part in sample), 1))
    sample = [part.rows(torch.arange(max(1, round(share * len(part.ids))))) for part in sample]
    rows = [
        ["node", str(cluster), " ".join(part.site.split()), " ".join(str(node).split())]
        for part in sample
        for node, cluster in zip(part.ids, part.clusters.tolist(), strict=True)
    ]
    rows += [
        ["anchor", str(cluster), "-", f"anchor {cluster}"] for cluster in ids or range(len(anchors))
    ]
    points = torch.cat(
        [*(part.embeddings for part in sample if part.embeddings is not None), anchors]
    )
    for logger in trainer.loggers:
        if isinstance(logger, TensorBoardLogger):
            header = ["kind", "cluster", "site", "node"]
            logger.experiment.add_embedding(points, rows, metadata_header=header, global_step=step)
