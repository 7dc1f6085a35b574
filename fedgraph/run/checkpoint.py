"""The project's part of a Lightning checkpoint: plain data, under a format version."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch

from fedgraph.core.site import Site
from fedgraph.core.state import ServerState
from fedgraph.data.account import listed
from fedgraph.data.layout import LABEL_NAMES
from fedgraph.data.names import role_key
from fedgraph.data.schema import CATEGORICAL, Schema
from fedgraph.errors import FedGraphError, require
from fedgraph.results.edit_log import EditLog
from fedgraph.results.refresh.carry import Earlier
from fedgraph.results.refresh.statistics import unpacked
from fedgraph.run.config import Config, merge
from fedgraph.run.method import Method
from fedgraph.run.migrations import FORMAT, KEY, migrate


@dataclass(frozen=True)
class SavedSite:
    """A digest of a simulated site's data, its `Site.snapshot`, and what it keeps to recall."""

    fingerprint: str
    client: dict[str, Any] | None
    members: torch.Tensor | None = None


@dataclass(frozen=True)
class Checkpoint:
    """A run, as a file holds it.

    Attributes:
        config: The settings of the method and the data, and those of the Trainer that shape it.
        frozen: A digest of the parameters that do not train.
        server: The state after the last whole round, from which a run resumes.
        final: The state of the final model, if the run got that far.
        sites: The sites, by name. In a deployment they keep their own state, so there are none.
    """

    config: Config
    frozen: str
    server: ServerState
    final: ServerState | None
    sites: dict[str, SavedSite]

    def to_plain(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "config": self.config,
            "frozen": self.frozen,
            "server": self.server.to_plain(),
            "final": self.final and self.final.to_plain(),
            "sites": {name: vars(site) for name, site in self.sites.items()},
        }

    @classmethod
    def from_plain(cls, plain: Mapping[str, Any]) -> Self:
        server = ServerState.from_plain(plain["server"])
        final = plain["final"] and ServerState.from_plain(plain["final"])
        sites = {name: SavedSite(**site) for name, site in plain["sites"].items()}
        return cls(plain["config"], plain["frozen"], server, final, sites)

    @property
    def has_new_edits(self) -> bool:
        """Whether the final model has edits that finishing the run again would not bring back."""
        earlier = Earlier.read(self.server)
        carried = EditLog.of(unpacked(earlier.model).shared if earlier else {})
        return self.final is not None and EditLog.of(self.final.shared) != carried

    def restore(self, method: Method, sites: Mapping[str, Site]) -> list[str]:
        """Give each site the state that is saved under its key, and return any warnings.

        Where parameters stay at their sites, a new site takes the mean of the trained ones.
        """
        state = self.server
        num_features = state.space.width(Schema.from_json(state.schema).width)
        start = method.make_client(num_features, state.space.count)
        require(
            start.frozen_fingerprint() == self.frozen or not self.frozen,
            "The encoder's frozen weights are not those that the checkpoint was made with.",
        )
        start.fitting(state.weights)
        private = [name for name in start.weights() if name not in state.weights]
        trained = [site.client["module"] for site in self.sites.values() if site.client]
        require(
            all(name in module for name in private for module in trained),
            f"The checkpoint has no {', '.join(private)}. It needs the encoder and losses that it "
            "was made with.",
        )
        new = [name for name in sites if name not in self.sites]
        for name in sites.keys() - new:
            sites[name].restore(self.sites[name].client)
        private = [name for name in private if not name.startswith("losses.")]
        if not (new and private):
            return []
        require(
            trained,
            f"This method keeps {listed(private, 3)} at each site, and the checkpoint has none of "
            "them. Only the sites that trained can assign nodes.",
        )
        means = {k: torch.stack([module[k].cpu() for module in trained]).mean(0) for k in private}
        for name in new:
            sites[name].restore({"module": means, "optimizer": None, "scaler": {}})
        return [
            f"This method keeps {listed(private, 3)} at each site. Sites that did not train took "
            "the mean of the others', so their clusters are less certain."
        ]


def read_checkpoint(path: str | Path) -> dict[str, Any]:
    """The project's part of a checkpoint file, as plain data in today's format."""
    require(Path(path).is_file(), f"There is no checkpoint at {path}.")
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # A damaged archive can fail in any of torch's readers.
        raise FedGraphError(
            f"{path} is truncated, damaged or not a fedgraph checkpoint ({type(error).__name__})."
        ) from error
    return project_part(checkpoint, Path(path))


def project_part(checkpoint: Any, path: Path | None = None) -> dict[str, Any]:
    """Bring a loaded checkpoint to today's format, and return the project's part."""
    require(
        isinstance(checkpoint, dict) and KEY in checkpoint,
        "The file is not a fedgraph checkpoint.",
    )
    require(
        checkpoint[KEY]["format"] <= FORMAT,
        f"The checkpoint has format {checkpoint[KEY]['format']}, and this fedgraph reads up to "
        f"format {FORMAT}. Upgrade fedgraph.",
    )
    migrate(checkpoint, path)
    return checkpoint[KEY]


def for_refresh(saved: Mapping[str, Any]) -> Config:
    """A checkpoint's config for a warm start. Its window would leave out the new events."""
    return merge(saved["config"], {"data": {"since": None, "until": None}})


def for_prediction(saved: Mapping[str, Any]) -> Config:
    """A checkpoint's config for new data: whole, undamaged, and in the model's columns."""
    config, schema = saved["config"], Schema.from_json(saved["server"]["schema"])
    data = {key: value for key, value in config.get("data", {}).items() if key != "perturb"}
    # The model says which columns it reads, and new data need have no others.
    kinds = (data.get("column_kinds") or {}).items()
    changes = {
        "num_clients": 1,
        "largest_component": False,
        "label_column": None,
        "since": None,
        "until": None,
        "exclude_columns": None,
        "categorical_columns": [
            name for name in schema.named(CATEGORICAL) if role_key(name) in LABEL_NAMES
        ],
        "column_kinds": {name: kind for name, kind in kinds if kind != "ignore"},
    }
    return config | {"data": data | changes}
