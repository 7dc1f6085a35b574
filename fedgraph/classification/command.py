"""`fedgraph classify`."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from sklearn.metrics import f1_score
from torch import Tensor

from fedgraph.classification.labels import Noise, add_noise, train_and_test
from fedgraph.classification.task import Classification
from fedgraph.cli import Call
from fedgraph.data import FederatedGraphs
from fedgraph.errors import require
from fedgraph.methods.classifier import UNKNOWN
from fedgraph.metrics.functional import best_matching, contingency_table
from fedgraph.reporting.scores import class_numbers
from fedgraph.run.build import Parser, build, resolve
from fedgraph.run.config import Config, merge, read_config, stack
from fedgraph.run.federation import Federation
from fedgraph.run.trainer import make_trainer
from fedgraph.seeding import make_generator

CLUSTERING_SETTINGS = (
    "num_clusters",
    "min_clusters",
    "max_clusters",
    "center_per_site",
    "min_group_size",
)


@dataclass(frozen=True)
class Protocol:
    """What a classifier trains on, and is tested on.

    Args:
        labels: Train on the given labels, or on the clusters that `default-0.1` finds.
        train_share: The share of each site's labelled nodes that train.
        test_share: The share that test. The rest are unused, since the last round is reported.
        noise: How a wrong training label is chosen: any other class, or the next.
        noise_rate: The chance that a training label is wrong.
    """

    labels: Literal["given", "pseudo"] = "given"
    train_share: float = 0.2
    test_share: float = 0.4
    noise: Noise = "uniform"
    noise_rate: float = 0.0

    def __post_init__(self) -> None:
        require(
            0 < self.test_share <= 1 - self.train_share + 1e-9 and self.train_share > 0,
            "--train_share and --test_share must be positive, and at most 1 together.",
        )
        require(0 <= self.noise_rate <= 1, "--noise_rate must be from 0 to 1.")


def run(call: Call) -> None:
    """Print the scores of the configs and flags, over seeds."""
    parser = Parser.for_command(call.about)
    parser.add_class_arguments(Federation, "model", skip={"seed"})
    parser.add_class_arguments(FederatedGraphs, "data", skip={"seed"})
    names = parser.add_class_arguments(Protocol)
    parser.add_argument("--trainer.max_epochs", type=int, help="The number of rounds.")
    parser.add_argument("--seeds", type=int, default=3, help="How many seeds to run, from 0.")
    layers = list(call.configs.values())
    if not any("encoder" in layer.get("model", {}) for layer in layers):
        layers.insert(0, read_config("classification/fedavg"))
    options = parser.parse_over(stack(*layers), call.flags)
    require(options.trainer.max_epochs >= 0, "--trainer.max_epochs must not be negative.")
    require(options.seeds > 0, "--seeds must be at least 1.")
    protocol = Protocol(**{name: options[name] for name in names})
    config = parser.plain(options)
    runs = [classify(config | {"seed_everything": seed}, protocol) for seed in range(options.seeds)]
    for name in runs[0]:
        percent = [100 * scores[name] for scores in runs]
        print(f"{name:20}{np.mean(percent):5.1f} ± {np.std(percent):.1f}")


def classify(config: Config, protocol: Protocol) -> dict[str, float]:
    """Train the config's model as a classifier, and score its last round on the test nodes."""
    data, seed = build(config)[1], config["seed_everything"]
    sites = data.load()
    classes = sorted({name for site in sites for name in site.classes})
    require(len(classes) > 1, "classify needs labels of at least two classes, to score against.")
    truth = [class_numbers(site, classes) for site in sites]
    labels = truth if protocol.labels == "given" else _default_clusters(data, config)
    require(
        protocol.labels == "pseudo" or config["model"]["num_clusters"] in (None, len(classes)),
        f"The labels have {len(classes)} classes; --model.num_clusters is for --labels pseudo.",
    )
    count = max(2, int(torch.cat(labels).max()) + 1)

    config = merge(config, {"model": {"num_clusters": count}})
    model = build(config, Classification)[0]
    model.targets, tests = {}, []
    for site, true, own in zip(sites, truth, labels, strict=True):
        generator = make_generator(seed, site.name, "labels")
        train, test = train_and_test(true, protocol.train_share, protocol.test_share, generator)
        noisy = add_noise(own[train], count, protocol.noise, protocol.noise_rate, generator)
        model.targets[site.name] = torch.full_like(own, UNKNOWN).index_put((train,), noisy)
        tests.append(test)
    require(
        any(map(len, tests)) and any((own != UNKNOWN).any() for own in model.targets.values()),
        "The sites have too few labels for these shares: no node would train, or none would test.",
    )
    make_trainer(config["trainer"]["max_epochs"], verbose=True).fit(model, datamodule=data)
    for warning in model.state.warnings.values():
        print(f"Warning: {warning}")

    found = [model.classify(site)[test] for site, test in zip(model.sites, tests, strict=True)]
    truth = [true[test] for true, test in zip(truth, tests, strict=True)]
    return scores(found if protocol.labels == "given" else _as_classes(found, truth), truth)


def scores(found: list[Tensor], truth: list[Tensor]) -> dict[str, float]:
    """The plain mean of the sites' accuracies, and accuracy and macro-F1 over all their nodes."""
    right = [(own == true).numpy() for own, true in zip(found, truth, strict=True) if len(true)]
    everyone = torch.cat(truth)
    f1 = f1_score(everyone, torch.cat(found), labels=everyone.unique(), average="macro")
    return {
        "per-client accuracy": float(np.mean([own.mean() for own in right])),
        "pooled accuracy": float(np.concatenate(right).mean()),
        "pooled macro-F1": float(f1),
    }


def _default_clusters(data: FederatedGraphs, given: Config) -> list[Tensor]:
    settings = {key: given["model"][key] for key in CLUSTERING_SETTINGS}
    config = resolve(
        {"base": "default-0.1", "seed_everything": given["seed_everything"], "model": settings}
    )
    federation = build(config)[0]
    make_trainer(config["trainer"]["max_epochs"], verbose=True).fit(federation, datamodule=data)
    return [federation.embed(site).clusters.cpu() for site in federation.sites]


def _as_classes(found: list[Tensor], truth: list[Tensor]) -> list[Tensor]:
    """Clusters under their best one-to-one matching to classes. The unmatched are wrong."""
    clusters, classes = torch.cat(found), torch.cat(truth)
    table = contingency_table(clusters, classes, int(classes.max()) + 1, int(clusters.max()) + 1)
    matched_classes, matched_clusters = best_matching(table)
    names = torch.full(table.shape[1:], UNKNOWN).index_put((matched_clusters,), matched_classes)
    return [names[own] for own in found]
