"""Which of a site's nodes train, validate and test, and the noise on the training labels."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from fedgraph.errors import require
from fedgraph.methods.classifier import UNKNOWN

Noise = Literal["uniform", "pair"]


@dataclass(frozen=True)
class Protocol:
    """What a classifier trains on, and is tested on.

    Args:
        labels: Train on the given labels, or on the clusters that `default-0.1` finds.
        train_share: The share of each site's labelled nodes that train.
        test_share: The share that test.
        noise: How a wrong training label is chosen: any other class, or the next.
        noise_rate: The chance that a training label is wrong.
        validation_share: The share that name the best round; by default, all the rest.
    """

    labels: Literal["given", "pseudo"] = "given"
    train_share: float = 0.2
    test_share: float = 0.4
    noise: Noise = "uniform"
    noise_rate: float = 0.0
    validation_share: float | None = None

    def __post_init__(self) -> None:
        rest = 1 - self.train_share - self.test_share + 1e-9
        require(
            self.train_share > 0 and self.test_share > 0 and rest >= 0,
            "--train_share and --test_share must be positive, and at most 1 together.",
        )
        require(
            0 <= (self.validation_share or 0) <= rest,
            f"--validation_share must be from 0 to the {rest:.2f} that the other shares leave.",
        )
        require(0 <= self.noise_rate <= 1, "--noise_rate must be from 0 to 1.")

    def parts(self, labels: Tensor, generator: torch.Generator) -> dict[str, Tensor]:
        """A site's `train`, `validation` and `test` nodes: random, labelled and disjoint."""
        known = (labels != UNKNOWN).nonzero().flatten()
        known = known[torch.randperm(len(known), generator=generator)]
        num_train, num_test = (round(s * len(known)) for s in (self.train_share, self.test_share))
        # Test nodes come from the far end, so that they do not depend on the other shares.
        others = known[num_train:].flip(0)
        validation = others[num_test:]
        if self.validation_share is not None:
            validation = validation[: round(self.validation_share * len(known))]
        return {"train": known[:num_train], "validation": validation, "test": others[:num_test]}


def add_noise(
    labels: Tensor, num_classes: int, noise: Noise, rate: float, generator: torch.Generator
) -> Tensor:
    """With probability `rate`, move a label to any other class (uniform) or to the next (pair)."""
    moved = torch.rand(len(labels), generator=generator) < rate
    furthest = num_classes - 1 if noise == "uniform" else 1
    return (
        labels + moved * torch.randint(1, furthest + 1, moved.shape, generator=generator)
    ) % num_classes
