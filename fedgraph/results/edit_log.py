"""What a person has changed in a model. It travels with the model, and so outlasts a refresh."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

from torch import Tensor

from fedgraph.core.messages import json_to_tensor, tensor_to_json
from fedgraph.results.result import Cluster, Edit

KEY = "edits"


@dataclass(frozen=True)
class EditLog:
    """The edits, oldest first."""

    edits: list[Edit] = field(default_factory=list)

    @classmethod
    def of(cls, shared: Mapping[str, Tensor]) -> Self:
        return cls(tensor_to_json(shared[KEY]) if KEY in shared else [])

    def to_shared(self) -> dict[str, Tensor]:
        return {KEY: json_to_tensor(self.edits)} if self.edits else {}

    @property
    def names(self) -> dict[int, str]:
        """The given names, by id. A merged cluster keeps the first that one of its parts had."""
        names: dict[int, str] = {}
        for edit in self.edits:
            had = [names.pop(number) for number in edit["before"] if number in names]
            if name := edit["name"] or next(iter(had), None):
                names[edit["after"][0]] = name
        return names

    @property
    def reshaped(self) -> set[int]:
        """The ids of the clusters that a merge or a split has made."""
        return {k for edit in self.edits if edit["kind"] != "renamed" for k in edit["after"]}

    @property
    def added(self) -> int:
        """How many clusters the splits have added, less those that the merges have ended."""
        return sum(len(edit["after"]) - len(edit["before"]) for edit in self.edits)

    def named(self, clusters: Sequence[Cluster]) -> list[Cluster]:
        """The clusters under their given names. Any other name that occurs twice gains the id."""
        given = self.names
        uses = Counter(given.get(cluster["id"], cluster["name"]) for cluster in clusters)

        def name(number: int, found: str) -> str:
            return given.get(number, found if uses[found] == 1 else f"{found} ({number})")

        return [{**cluster, "name": name(cluster["id"], cluster["name"])} for cluster in clusters]
