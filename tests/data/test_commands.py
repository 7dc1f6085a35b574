import subprocess
import sys

from tests.helpers import ROOT

HEAVY = ("torch", "lightning", "sklearn", "pandas")


def imported_by(*commands):
    """The heavy packages that a fresh process holds after running the commands."""
    calls = "; ".join(f"main({list(map(str, args))!r})" for args in commands)
    found = f"print('loaded:', *sorted(sys.modules.keys() & {HEAVY}))"
    probe = f"import sys; from fedgraph.__main__ import main; {calls}; {found}"
    return (
        subprocess.check_output([sys.executable, "-c", probe], text=True)
        .split("loaded:")[1]
        .split()
    )


def test_check_split_and_export_load_no_heavy_package():
    sites = ROOT / "docs/examples/institutes"
    split = ["split", "--data.source", sites / "north", "--data.split=random", "--output", "out"]
    release = ROOT / "tests/release/0.1"
    export = ["export", release / "runs/default", "--data.source", release / "sites", "--output=e"]
    assert imported_by(["check", "--data.source", sites], split, export) == []
