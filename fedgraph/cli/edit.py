"""`fedgraph edit`."""

import argparse
from pathlib import Path
from typing import Any

import yaml

from fedgraph.cli import Call
from fedgraph.data.readers.public import public_name
from fedgraph.errors import FedGraphError, require
from fedgraph.results.edit.request import MERGE_FORM, RENAME_FORM, SPLIT_FORM, Request
from fedgraph.run.config import IN_MEMORY, Config, merge

FORMS = {"rename": RENAME_FORM, "merge": MERGE_FORM, "split": SPLIT_FORM}
CHECKPOINT = Path("checkpoints", "last.ckpt")


def edit(call: Call) -> None:
    parser = argparse.ArgumentParser(**call.about, allow_abbrev=False)  # type: ignore[arg-type]
    parser.add_argument("run", type=Path, help="The folder of a fit, or of a coordinator's job.")
    for flag, form in FORMS.items():
        parser.add_argument(f"--{flag}", action="append", default=[], metavar="X", help=form)
    parser.add_argument("--data.source", dest="source", help="The run's data, if it has moved.")
    options = parser.parse_args(call.flags)
    require(not call.configs, "edit takes no --config: it has the run's own settings.")
    request = Request.of(**{flag: _parsed(flag, getattr(options, flag)) for flag in FORMS})

    from lightning.pytorch.loggers import TensorBoardLogger

    from fedgraph.run.build import resolve, trainer_flags
    from fedgraph.run.callbacks.results import Results
    from fedgraph.run.editing import build_editing
    from fedgraph.run.trainer import build_trainer

    folder = _run_folder(options.run)
    saved = call.read_checkpoint(str(folder / CHECKPOINT))
    require(saved["config"], f"{folder} does not record its settings, so it cannot be edited.")
    config = resolve(_with_data(saved["config"], options.source, bool(saved["sites"])))
    editing, data = build_editing(config, saved, request)
    beside = TensorBoardLogger(folder.parent, name="", default_hp_metric=False)
    flags = {"max_epochs": 0, "logger": beside, "enable_progress_bar": False}
    results = Results(save_embeddings=(folder / "embeddings.npy").exists())
    build_trainer(trainer_flags(config) | flags, results).fit(editing, datamodule=data)


def _parsed(flag: str, texts: list[str]) -> Any:
    """A flag's YAML, with every value as text: a name such as `No` or `1.10` is what it says."""
    require(len(texts) < 2, f"Give --{flag} once. {FORMS[flag]}")
    if not texts:
        return None
    problem = f"--{flag} cannot be read. {FORMS[flag]} Put a name with punctuation in quotes."
    try:
        tokens, node = list(yaml.scan(texts[0])), yaml.compose(texts[0])
        value = yaml.load(texts[0], yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise FedGraphError(problem) from error
    # YAML would drop a leading `&word` or `!word`, and the first of two equal keys.
    require(not any(isinstance(t, yaml.AnchorToken | yaml.TagToken) for t in tokens), problem)
    require(value, problem)
    require(
        not isinstance(node, yaml.MappingNode) or len(value) == len(node.value),
        f"--{flag} lists a cluster twice.",
    )
    return value


def _run_folder(given: Path) -> Path:
    folder = given.parent.parent if given.parts[-2:] == CHECKPOINT.parts else given
    require(
        (folder / CHECKPOINT).is_file(),
        f"{folder} has no {CHECKPOINT}. Give the run folder of a fit, such as "
        "lightning_logs/version_0, or in a deployment the coordinator's, under "
        "results/JOB/lightning_logs. To change what predict gives, edit the fit and predict again.",
    )
    return folder if folder.name not in ("", "..") else folder.resolve()


def _with_data(config: Config, source: str | None, has_sites: bool) -> Config:
    require(
        has_sites or not source, "A coordinator's run reads no data, so it takes no --data.source."
    )
    if source:
        config = merge(config, {"data": {"source": source}})
    source = config["data"].get("source")
    require(
        source != IN_MEMORY,
        "This run's graphs were given from Python. Edit it there, with FederatedClustering.load.",
    )
    require(
        not has_sites or source is None or Path(source).exists() or public_name(source),
        f"The data is not at '{source}', as seen from {Path.cwd()}. Say where it is with "
        "--data.source.",
    )
    return config
