"""Score a classifier after every round. No score reaches training."""

from dataclasses import dataclass

import numpy as np
import torch
from lightning import Callback, Trainer
from lightning.pytorch.loggers import Logger
from sklearn.metrics import f1_score
from torch import Tensor

from fedgraph.methods.classifier import UNKNOWN
from fedgraph.methods.classify.task import Classification
from fedgraph.metrics.functional import best_matching, contingency_table

# Each score's name in files, and for people.
TITLES = {
    "per_client_accuracy": "per-client accuracy",
    "pooled_accuracy": "pooled accuracy",
    "pooled_f1": "pooled macro-F1",
}
CHOOSES = "validation/per_client_accuracy"


def scores(found: list[Tensor], truth: list[Tensor]) -> dict[str, float]:
    """The plain mean of the sites' accuracies, and accuracy and macro-F1 over all their nodes."""
    right = [(guess == true).numpy() for guess, true in zip(found, truth, strict=True) if len(true)]
    f1 = f1_score(
        torch.cat(truth), torch.cat(found), labels=torch.cat(truth).unique(), average="macro"
    )
    values = np.mean([hits.mean() for hits in right]), np.concatenate(right).mean(), f1
    return dict(zip(TITLES.values(), map(float, values), strict=True))


def as_classes(found: list[Tensor], truth: list[Tensor]) -> list[Tensor]:
    """Clusters under their best one-to-one matching to classes. The unmatched are wrong."""
    clusters, classes = torch.cat(found), torch.cat(truth)
    table = contingency_table(clusters, classes, int(classes.max()) + 1, int(clusters.max()) + 1)
    matched_classes, matched_clusters = best_matching(table)
    names = torch.full(table.shape[1:], UNKNOWN).index_put((matched_clusters,), matched_classes)
    return [names[position] for position in found]


@dataclass(frozen=True)
class Answers:
    """What a run is scored against.

    Attributes:
        truth: Each site's true classes.
        parts: Each site's `train`, `validation` and `test` nodes.
        matched: Whether predictions are clusters, which must be matched to the classes first.
    """

    truth: list[Tensor]
    parts: list[dict[str, Tensor]]
    matched: bool

    def score(self, predicted: list[Tensor], part: str) -> dict[str, float]:
        """The scores on one part of the nodes, as `PART/NAME`. An empty part has none."""
        found, truth = (
            [of_site[parts[part]] for of_site, parts in zip(classes, self.parts, strict=True)]
            for classes in (predicted, self.truth)
        )
        if not any(map(len, truth)):
            return {}
        titled = scores(as_classes(found, truth) if self.matched else found, truth)
        return {f"{part}/{name}": titled[title] for name, title in TITLES.items()}


class RoundScores(Callback):
    """Keep, and log, the losses, bytes and scores of every round. Round 0 is the untrained model.

    Attributes:
        rounds: One row for each round so far.
        predicted: Each site's classes after the latest.
    """

    def __init__(self, answers: Answers, logger: Logger | None) -> None:
        self.answers, self.logger = answers, logger
        self.rounds: list[dict[str, float]] = []
        self.predicted: list[Tensor] = []

    def on_train_epoch_end(self, trainer: Trainer, pl_module: Classification) -> None:
        state = pl_module.state
        if len(self.rounds) > state.round:
            return
        self.predicted = [pl_module.classify(site) for site in pl_module.sites]
        values = {name: value for name, value in state.history[-1].items() if name != "anchors"}
        for part in ("validation", "test"):
            values |= self.answers.score(self.predicted, part)
        self.rounds.append({"round": state.round} | values)
        if self.logger:
            self.logger.log_metrics(values, step=state.round)

    # A fit with no rounds never starts to train.
    on_train_start = on_fit_end = on_train_epoch_end  # type: ignore[assignment]

    def best(self) -> dict[str, float] | None:
        """The first round with the highest per-client accuracy on validation nodes, if any."""
        return max(self.rounds, key=lambda row: row[CHOOSES]) if CHOOSES in self.rounds[0] else None
