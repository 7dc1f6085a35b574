"""Print the packages that the data tests need: the project's, less those that train or draw."""

import tomllib
from pathlib import Path

LEFT_OUT = ("lightning", "matplotlib", "plotly", "pot", "tensorboard", "torch")

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
needed = [package for package in project["dependencies"] if not package.startswith(LEFT_OUT)]
print(*needed, "openpyxl", "pytest-xdist", sep="\n")
