"""The `fedgraph` command. It imports torch only once it knows what to run."""

import gc
import sys
from pathlib import Path

from fedgraph.errors import FedGraphError

COMMANDS = {
    "fit": "Find the communities, and write a run folder with assignments and a report.",
    "test": "Score a checkpoint, on the split that it was trained with.",
    "predict": "Assign new nodes or a new site, with a checkpoint's cluster ids.",
    "check": "Validate the data without training, and estimate the memory needed.",
    "split": "Write one graph as a folder of sites.",
    "compare": "Run several methods on the same splits, and tabulate their scores.",
    "classify": "Train and score a node classifier. It is the one command that trains on labels.",
    "pretrain": "Train OFAG's network on synthetic graphs.",
}

USAGE = "\n".join(
    [
        "usage: fedgraph COMMAND [options]\n",
        "Federated graph clustering: shared communities across private graphs.\n",
        *(f"  {name:9}{description}" for name, description in COMMANDS.items()),
        "\nRun `fedgraph COMMAND --help` for a command's options.",
    ]
)


def main(args: list[str] | None = None) -> None:
    command, *options = (sys.argv[1:] if args is None else args) or ["--help"]
    if command in ("-h", "--help"):
        print(USAGE)
        return
    if command not in COMMANDS:
        sys.exit(f"error: there is no command '{command}'.\n\n{USAGE}")
    sys.path.append(str(Path.cwd()))  # A config may name classes in the user's own files.
    try:
        _run(command, options)
    except (FedGraphError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


def script() -> None:
    """`main` as a whole process."""
    # Importing torch and Lightning makes a million lasting objects. Sparing them the collector's
    # passes, during the import and at exit, saves two seconds.
    gc.set_threshold(200_000)
    try:
        main()
    finally:
        gc.freeze()


def _run(command: str, options: list[str]) -> None:
    if command in ("fit", "test", "predict"):
        from fedgraph.cli import FederatedCLI

        FederatedCLI(command, COMMANDS[command], options).run()
    else:
        from fedgraph.commands import run

        run(command, COMMANDS[command], options)


if __name__ == "__main__":
    script()
