"""`fedgraph compare`."""

import json
from pathlib import Path
from typing import Any

from tqdm import tqdm

from fedgraph.cli import Call
from fedgraph.data import FederatedGraphs
from fedgraph.errors import Signalled, require
from fedgraph.methods.compare.agreement import seed_agreements
from fedgraph.methods.compare.plan import (
    REFERENCES,
    Run,
    check_settings,
    method_name,
    plan,
    settings,
)
from fedgraph.methods.compare.plots import write_plots
from fedgraph.methods.compare.published import Published
from fedgraph.methods.compare.runners import carry_out
from fedgraph.methods.compare.tables import Row, grouped, markdown, write_csv
from fedgraph.output import show, write_text
from fedgraph.run.build import Parser
from fedgraph.run.config import Config, merge

CLUSTERS_FILE = "clusters_file"


def compare(call: Call) -> None:
    """Run what the flags and configs ask for. A config with a `model` is one more method."""
    parser, given = _parser(call), call.configs
    studies = [config for config in given.values() if "model" not in config]
    options = parser.parse_over(merge(*studies), call.flags)
    require(options.seeds > 0, "--seeds must be at least 1.")
    methods = list(dict.fromkeys([*options.methods, *(n for n in given if "model" in given[n])]))
    names = [method_name(method) for method in methods]
    require(len(set(names)) == len(names), f"Two methods share a name: {', '.join(methods)}.")

    require(min(options.max_seeds.values(), default=1) > 0, "--max_seeds must be at least 1.")
    if unused := sorted(options.max_seeds.keys() - names):
        show(f"--max_seeds names {', '.join(unused)}, which is not among the methods.")

    plain = parser.plain(options)
    data, published = plain["data"], Published(**plain["published"])
    if options.sources and data["source"]:
        show("--data.source is not used: --sources takes its place.")
    datasets = [data | {"source": source} for source in options.sources or [data["source"]]]
    common: Config = {}
    if options.rounds is not None:
        common["trainer"] = {"max_epochs": options.rounds}
    if options.num_clusters is not None:
        common["model"] = {"num_clusters": options.num_clusters}
    changes = settings(options.sweep, options.grid)
    runs = [
        run
        for run in plan(datasets, methods, changes, options.seeds, common)
        if run.names["seed"] < options.max_seeds.get(run.names["method"], options.seeds)
    ]
    check_settings(runs)

    output, rows = Path(options.output), []
    (output / "runs").mkdir(parents=True, exist_ok=True)
    for run in (progress := tqdm(runs, desc="Runs", unit="run")):
        progress.set_postfix_str(" ".join(str(name) for name in run.names.values()))
        rows.append(run.names | _result(run, output))
        write_csv(output / "results.csv", rows)
    _add_agreement(rows)
    write_csv(output / "results.csv", rows)
    tables = published.markdown(rows) + markdown(rows)
    write_text(output / "results.md", tables)
    write_plots(output, rows)
    failed = [row["error"] for row in rows if row.get("error")]
    require(len(failed) < len(rows), f"Every run failed. The first: {failed and failed[0]}")
    show(tables)
    show(f"{len(rows) - len(failed)} of {len(rows)} runs finished. Results are in {output}")


def _result(run: Run, output: Path) -> Row:
    """The stored result of a finished run, or else a new one. A failure is reported, not stored."""
    try:
        config = run.config()
        path = output / "runs" / f"{run.key(config)}.json"
        if not path.exists():
            logs = output / "tensorboard" / f"{run.title}-{path.stem[:6]}"
            row = carry_out(run.method, config, path.with_suffix(".npz"), logs)
            write_text(path, json.dumps(row))
        return json.loads(path.read_text()) | {CLUSTERS_FILE: path.with_suffix(".npz")}
    except Signalled as error:
        raise Signalled(f"{error} The same command goes on from the finished runs.") from None
    except Exception as error:  # A user's own method can fail in any way; the others still count.
        message = " ".join(f"{type(error).__name__}: {error}".split())
        tqdm.write(f"{run.method} failed with seed {run.names['seed']}. {message}")
        return {"error": message}


def _add_agreement(rows: list[Row]) -> None:
    finished = [row for row in rows if CLUSTERS_FILE in row]
    for runs in grouped(finished, "source", "method", "setting").values():
        values = seed_agreements([row[CLUSTERS_FILE] for row in runs])
        for row, value in zip(runs, values, strict=True):
            row["seed_agreement"] = value


def _parser(call: Call) -> Parser:
    parser = Parser.for_command(call.about)
    parser.add_class_arguments(FederatedGraphs, "data", skip={"seed"})
    parser.set_defaults({"data.between_sites": "drop"})  # The baselines cannot use those edges.
    parser.add_argument(
        "--output", type=str, default="comparison", help="The folder for the results."
    )
    parser.add_argument("--seeds", type=int, default=3, help="How many seeds to run, from 0.")
    parser.add_argument(
        "--max_seeds",
        type=dict[str, int],
        default={},
        help="Fewer seeds for slow methods, such as {paper: 1}.",
    )
    parser.add_argument(
        "--methods",
        type=list[str],
        default=["default", *REFERENCES],
        help="Config files, shipped methods such as kfed, or paper. Add one with --methods+ NAME.",
    )
    parser.add_argument(
        "--sweep",
        type=dict[str, list[Any]],
        default={},
        help="Values to try, one key at a time, such as {data.num_clients: [5, 10]}.",
    )
    parser.add_argument(
        "--grid",
        type=dict[str, list[Any]],
        default={},
        help="Values to try in every combination, in the same form as --sweep.",
    )
    parser.add_argument(
        "--sources", type=list[str], default=[], help="Several sources, in place of --data.source."
    )
    parser.add_argument("--rounds", type=int | None, help="Rounds for every method, not its own.")
    parser.add_argument("--num_clusters", type=int | None, help="A count to give every method.")
    parser.add_class_arguments(Published, "published")
    return parser
