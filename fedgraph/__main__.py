"""The `fedgraph` command. It imports torch only once it knows what to run."""

import gc
import sys

from fedgraph.cli import COMMANDS, start
from fedgraph.errors import FedGraphError, visible

USAGE = "\n".join(
    [
        "usage: fedgraph COMMAND [options]\n",
        "Federated graph clustering: shared communities across private graphs.\n",
        *(f"  {name:13}{description}" for name, (_, description) in COMMANDS.items()),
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
    try:
        start(command, options)
    except (FedGraphError, OSError) as error:
        sys.exit(visible(f"error: {error}"))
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


if __name__ == "__main__":
    script()
