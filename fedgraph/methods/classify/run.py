"""One run of `classify`: one method with one seed."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch.loggers import TensorBoardLogger
from torch import Tensor

from fedgraph.data import FederatedGraphs
from fedgraph.data.account import SCORING_LABEL
from fedgraph.data.inventory import inventory
from fedgraph.errors import require
from fedgraph.methods.classifier import UNKNOWN
from fedgraph.methods.classify.files import write_run
from fedgraph.methods.classify.labels import Protocol, add_noise
from fedgraph.methods.classify.scoring import Answers, RoundScores
from fedgraph.methods.classify.task import Classification
from fedgraph.run.build import build, record, resolve
from fedgraph.run.config import Config, merge
from fedgraph.run.scores import class_numbers
from fedgraph.run.trainer import build_trainer, make_trainer
from fedgraph.seeding import make_generator

CLUSTERING_SETTINGS = (
    "num_clusters",
    "min_clusters",
    "max_clusters",
    "center_per_site",
    "min_group_size",
    "withhold_rare_words",
    "protect_nodes",
)


def carry_out(config: Config, protocol: Protocol, folder: Path | None = None) -> dict[str, Any]:
    """Train the config's model as a classifier, and return its summary. Files go to `folder`."""
    data, seed = build(config)[1], config["seed_everything"]
    sites = data.load()
    classes = sorted({name for site in sites for name in site.classes})
    require(len(classes) > 1, "classify needs labels of at least two classes, to score against.")
    pseudo = protocol.labels == "pseudo"
    require(
        pseudo or config["model"]["num_clusters"] in (None, len(classes)),
        f"The labels have {len(classes)} classes; --model.num_clusters is for --labels pseudo.",
    )
    truth = [class_numbers(site, classes) for site in sites]
    labels = _default_clusters(data, config) if pseudo else truth
    count = max(2, int(torch.cat(labels).max()) + 1)

    model = build(merge(config, {"model": {"num_clusters": count}}), Classification)[0]
    model.targets, parts = {}, []
    for site, true, given in zip(sites, truth, labels, strict=True):
        generator = make_generator(seed, site.name, "labels")
        parts.append(protocol.parts(true, generator))
        train = parts[-1]["train"]
        noisy = add_noise(given[train], count, protocol.noise, protocol.noise_rate, generator)
        model.targets[site.name] = torch.full_like(given, UNKNOWN).index_put((train,), noisy)
    sizes = {part: sum(len(masks[part]) for masks in parts) for part in parts[0]}
    require(
        sizes["train"] and sizes["test"],
        "The sites have too few labels for these shares: no node would train, or none would test.",
    )

    # The Trainer gets no logger, or it would make the folder before the method is checked.
    logger = TensorBoardLogger(folder, "", "", default_hp_metric=False) if folder else None
    scored = RoundScores(Answers(truth, parts, matched=pseudo), logger)
    flags = {"logger": False, "enable_checkpointing": False, "callbacks": [scored]}
    flags |= config["trainer"] | {"default_root_dir": folder}
    build_trainer(flags, None).fit(model, datamodule=data)

    summary = _summary(model, scored)
    summary |= {"classes": classes, "nodes": sizes}
    if folder and logger:
        settings = record(config, model.method) | asdict(protocol) | {"seeds": 1}
        names = [str(cluster) for cluster in range(count)] if pseudo else classes
        write_run(folder, settings, summary, scored, sites, names)
        logger.log_hyperparams(settings, {f"final/{k}": v for k, v in summary["scores"].items()})
        logger.finalize("success")
    return summary


def _summary(model: Classification, scored: RoundScores) -> dict[str, Any]:
    state, best = model.state, scored.best()
    read = inventory(model.data.sites, model.server.schema, model.data.account)
    for row in read["input"]:
        if row["use"] == SCORING_LABEL and not scored.answers.matched:
            row["use"] = "label, to train and score"
    return {
        "rounds": state.round,
        "scores": _scores_of(scored.rounds[-1]),
        "best_validation_round": best and best["round"],
        "scores_at_best_validation_round": _scores_of(best or {}),
        "parameters": sum(value.numel() for value in state.weights.values()),
        "bytes_up": state.bytes_up,
        "bytes_down": state.bytes_down,
        "exchanges": state.exchanges,
        "split": model.data.describe_split(),
        **read,
        "warnings": [*state.warnings.values(), *read["warnings"]],
    }


def _scores_of(row: dict[str, float]) -> dict[str, float]:
    return {name: value for name, value in row.items() if name.startswith(("validation/", "test/"))}


def _default_clusters(data: FederatedGraphs, given: Config) -> list[Tensor]:
    settings = {key: given["model"][key] for key in CLUSTERING_SETTINGS}
    config = resolve(
        {"base": "default-0.1", "seed_everything": given["seed_everything"], "model": settings}
    )
    federation = build(config)[0]
    make_trainer(config["trainer"]["max_epochs"], verbose=True).fit(federation, datamodule=data)
    return [federation.embed(site).clusters.cpu() for site in federation.sites]
