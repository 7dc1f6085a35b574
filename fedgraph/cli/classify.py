"""`fedgraph classify`."""

import sys
from dataclasses import fields
from itertools import pairwise, product
from pathlib import Path

from lightning.pytorch.loggers import TensorBoardLogger

from fedgraph.cli import Call
from fedgraph.data import FederatedGraphs
from fedgraph.data.account import input_lines
from fedgraph.errors import FedGraphError, require
from fedgraph.methods.classify.files import (
    lines_of_one_method,
    result_row,
    table_of_methods,
    write_results,
)
from fedgraph.methods.classify.labels import Protocol
from fedgraph.methods.classify.run import carry_out
from fedgraph.methods.classify.scoring import TITLES, scores
from fedgraph.methods.compare.plan import method_name
from fedgraph.methods.compare.tables import Row
from fedgraph.output import show
from fedgraph.run.build import Parser
from fedgraph.run.config import SHIPPED, Config, merge, read_config, stack
from fedgraph.run.federation import Federation

__all__ = ["Protocol", "classify", "run", "scores"]

RUN_KEYS = ("seed_everything", "model", "data", "trainer")


def run(call: Call) -> None:
    """Run each method with each seed, write their folders, and print their scores."""
    configs = _configs(call)
    options = next(iter(configs.values()))
    rounds = [config["trainer"]["max_epochs"] for config in configs.values()]
    require(min(rounds) >= 0, "--trainer.max_epochs must not be negative.")
    require(options["seeds"] > 0, "--seeds must be at least 1.")
    protocol = Protocol(**{field.name: options[field.name] for field in fields(Protocol)})
    seeds = range(options["seed_everything"], options["seed_everything"] + options["seeds"])
    folder = Path(TensorBoardLogger(options["trainer"]["default_root_dir"] or Path.cwd()).log_dir)

    rows: list[Row] = []
    summaries = []
    for name, seed in product(configs, seeds):
        config = {key: configs[name][key] for key in RUN_KEYS} | {"seed_everything": seed}
        rows.append({"method": name, "seed": seed})
        print(f"{name}, seed {seed}", file=sys.stderr)  # Above its progress bar.
        try:
            summaries.append(carry_out(config, protocol, folder / name / f"seed_{seed}"))
            rows[-1] |= result_row(summaries[-1])
        except FedGraphError as error:  # Of several methods, the others still count.
            if len(configs) == 1:
                raise
            show(f"{name} failed with seed {seed}. {error}")
            rows[-1]["error"] = str(error)
        if summaries:
            write_results(folder, rows)
    require(summaries, f"Every run failed. The first: {rows[0].get('error')}")

    show(*filter(None, [summaries[0]["split"]]), *input_lines(summaries[0]), "")
    for warning in dict.fromkeys(text for summary in summaries for text in summary["warnings"]):
        show(f"Warning: {warning}")
    show(lines_of_one_method(rows) if len(configs) == 1 else table_of_methods(rows))
    show(f"Results are in {folder}")


def classify(config: Config, protocol: Protocol) -> dict[str, float]:
    """Train the config's model as a classifier, and score its last round on the test nodes."""
    summary = carry_out(config, protocol)
    for warning in summary["warnings"]:
        show(f"Warning: {warning}")
    return {title: summary["scores"][f"test/{name}"] for name, title in TITLES.items()}


def _configs(call: Call) -> dict[str, Config]:
    """Each method's whole config. All are checked before the first one runs."""
    parser, methods, configs = _parser(call), _methods(call), {}
    for name, stacked in methods.items():
        try:
            configs[name] = parser.plain(parser.parse_over(stacked, call.flags))
        except FedGraphError as error:
            raise FedGraphError(f"For {name}: " * (len(methods) > 1) + str(error)) from error
    return configs


def _methods(call: Call) -> dict[str, Config]:
    """Each method's name, and its config under the given ones."""
    given = {
        name: {key: value for key, value in config.items() if key != "import_from"}
        for name, config in call.configs.items()
    }
    if not (listed := _listed_methods(call)):
        with_encoder = [
            name for name, config in given.items() if "encoder" in config.get("model", {})
        ]
        below = [] if with_encoder else [read_config("classification/fedavg")]
        return {
            method_name(with_encoder[-1]) if with_encoder else "fedavg": stack(
                *below, *given.values()
            )
        }
    for name, config in given.items():
        require(
            not config.get("model", {}).keys() & {"encoder", "losses", "server"},
            f"--config {name} would replace parts of every method. List it in --methods.",
        )
    methods = {method_name(method): stack(_read(method), *given.values()) for method in listed}
    require(len(methods) == len(listed), f"Two methods share a name: {', '.join(listed)}.")
    return methods


def _listed_methods(call: Call) -> list[str]:
    """`--methods` alone, since what the other flags may say depends on the method."""
    parser = Parser.for_command(call.about)
    parser.add_argument("--methods", type=list[str], default=[])
    listed = merge(*call.configs.values()).get("methods", [])
    flags = [
        flag
        for before, flag in pairwise(["", *call.flags])
        if flag.startswith("--methods") or before in ("--methods", "--methods+")
    ]
    return parser.parse_over({"methods": listed}, flags).methods


def _read(method: str) -> Config:
    """A listed method. A bare name is that of a shipped classifier, if there is one."""
    shipped = SHIPPED / "classification" / f"{method}.yaml"
    config = read_config(shipped if shipped.is_file() and not Path(method).is_file() else method)
    for key in sorted(config.keys() - {"model", "trainer", "import_from"}):
        show(f"The `{key}` of {method} is not used: it is the same for all methods.")
    return {key: config[key] for key in ("model", "trainer") if key in config}


def _parser(call: Call) -> Parser:
    parser = Parser.for_command(call.about)
    parser.add_class_arguments(Federation, "model", skip={"seed"})
    parser.add_class_arguments(FederatedGraphs, "data", skip={"seed"})
    parser.add_class_arguments(Protocol)
    parser.add_argument("--trainer.max_epochs", type=int, help="The number of rounds.")
    parser.add_argument(
        "--trainer.gradient_clip_val", type=float | None, help="The longest gradient of a step."
    )
    parser.add_argument(
        "--trainer.default_root_dir", type=str | None, help="Where lightning_logs goes."
    )
    parser.add_argument("--seeds", type=int, default=3, help="How many seeds to run.")
    parser.add_argument("--seed_everything", type=int, default=0, help="The first seed.")
    parser.add_argument(
        "--methods",
        type=list[str],
        default=[],
        help="Methods to compare, as [fedavg,fedpub]: shipped ones, or config files. The other "
        "flags and configs apply to each.",
    )
    return parser
