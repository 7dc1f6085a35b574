"""Store small runs of a release, for test_release.py. Run it with that release's code:

    cd tests/release/0.1 && PYTHONPATH=/checkout/of/the/release python ../record.py

Each run keeps its config, its checkpoint after two rounds, and what `predict` and a resume gave.
"""

import shutil
import subprocess
import sys
from pathlib import Path

RUNS = {
    "default": [],
    "half": ["--trainer.precision=bf16-mixed"],
    "printed": [
        "--config=paper/cora",
        "--model.encoder.width=4",
        "--model.server=[AnchorStart, FedAvg, AnchorEvolution, AnchorMerging]",
        "--model.local_steps=2",
        "--model.min_group_size=20",
        "--data.hash_width=64",
    ],
    "fedaux": ["--config=fedaux", "--model.encoder.widths=[8,4]"],
    "fedper": ["--config=fedper", "--model.encoder.widths=[32,16]"],
    # Columns, a file and a flag that later releases read in another way.
    "odd": ["--data.source=odd", "--data.exclude_columns=[nothing]", "--data.hash_width=128"],
    "own": ["--config=own/config.yaml"],
}


def run(target: Path, kept: list[str], *args: object) -> None:
    subprocess.run([sys.executable, "-m", "fedgraph", *map(str, args)], check=True)
    for name in kept:
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(Path("lightning_logs/version_0", name), target / name)
    shutil.rmtree("lightning_logs")


for name in sys.argv[1:] or RUNS:
    flags = RUNS[name]
    folder, results = Path("runs", name), ["assignments.csv", "summary.json"]
    fit = ["fit", "--data.source=sites", *flags, "--trainer.max_epochs=2"]
    run(folder, [*results, "config.yaml", "checkpoints/last.ckpt"], *fit)
    saved = f"--ckpt_path={folder}/checkpoints/last.ckpt"
    run(folder / "resumed", results, *fit, saved, "--trainer.max_epochs=4")
    if name != "fedper":  # Its private layer was untrained at a new site, which was a fault.
        new = "odd/south" if name == "odd" else "new"
        run(folder / "new", results[:1], "predict", *flags, saved, f"--data.source={new}")
