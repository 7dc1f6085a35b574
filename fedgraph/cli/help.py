"""The short `--help` of fit, test and predict: the flags that most runs need."""

from argparse import ArgumentParser, HelpFormatter
from functools import partial
from typing import Any

ALL_FLAGS = "--help_all"
MAIN_FLAGS = {
    "The run": ("config", "ckpt_path", "warm_start", "level", "seed_everything", "save_embeddings"),
    "The data": (
        "data.source",
        "data.id_column",
        "data.site_column",
        "data.item_column",
        "data.related",
        "data.label_column",
        "data.exclude_columns",
        "data.column_kinds",
        "data.num_clients",
        "data.split",
    ),
    "The method": (
        "model.num_clusters",
        "model.min_group_size",
        "model.secure_aggregation",
        "model.epsilon",
        "model.encoder",
        "model.losses",
        "model.server",
        "import_from",
    ),
    "The machine and the rounds": (
        "trainer.default_root_dir",
        "trainer.max_epochs",
        "trainer.accelerator",
        "trainer.devices",
        "trainer.precision",
    ),
}
# Lightning describes its flags for epochs, and at length.
TRAINER_HELP = {
    "trainer.default_root_dir": "The folder in which lightning_logs is written.",
    "trainer.max_epochs": "The most rounds of training.",
    "trainer.accelerator": "cpu, cuda or auto.",
    "trainer.devices": "The number of processes or GPUs over which the sites are spread.",
    "trainer.precision": "bf16-mixed or 16-mixed takes the local steps in half precision.",
}
MORE = (
    f"{ALL_FLAGS} lists every flag, and --print_config=comments prints a commented config. For "
    "the settings of one part, use a flag such as --model.server.help CommunityMerging."
)


def short_help(about: dict[str, Any], helps: dict[str, str], settings: dict[str, Any]) -> str:
    """The page, from each flag's text and from the `settings` that a run would use."""
    layout = partial(HelpFormatter, max_help_position=32, width=100)
    page = ArgumentParser(
        **about, usage="%(prog)s [flags]", epilog=MORE, formatter_class=layout, add_help=False
    )
    for title, flags in MAIN_FLAGS.items():
        group = page.add_argument_group(title)
        for flag in flags:
            text = (TRAINER_HELP.get(flag) or helps[flag]).replace("%", "%%")
            if default := _shown(settings.get(flag, settings.get(f"{flag}.class_path"))):
                text += f" Default: {default}."
            group.add_argument(f"--{flag}", metavar="X", help=text)
    return page.format_help()


def _shown(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_shown, value))
    if isinstance(value, dict):
        return _shown(value.get("class_path"))
    if isinstance(value, str):
        return value.rpartition(".")[2] if value.startswith("fedgraph.") else value
    return "" if value is None else str(value).lower()
