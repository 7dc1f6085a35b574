"""Which of a site's nodes train and which test, and the noise on the training labels."""

from typing import Literal

import torch
from torch import Tensor

from fedgraph.methods.classifier import UNKNOWN

Noise = Literal["uniform", "pair"]


def train_and_test(
    labels: Tensor, train_share: float, test_share: float, generator: torch.Generator
) -> tuple[Tensor, Tensor]:
    """Disjoint random shares of the labelled nodes, for training and for testing."""
    known = (labels != UNKNOWN).nonzero().flatten()
    known = known[torch.randperm(len(known), generator=generator)]
    train = round(train_share * len(known))
    return known[:train], known[train:].flip(0)[: round(test_share * len(known))]


def add_noise(
    labels: Tensor, num_classes: int, noise: Noise, rate: float, generator: torch.Generator
) -> Tensor:
    """With probability `rate`, move a label to any other class (uniform) or to the next (pair)."""
    moved = torch.rand(len(labels), generator=generator) < rate
    furthest = num_classes - 1 if noise == "uniform" else 1
    return (
        labels + moved * torch.randint(1, furthest + 1, moved.shape, generator=generator)
    ) % num_classes
