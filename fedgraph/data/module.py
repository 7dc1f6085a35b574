"""The LightningDataModule: it finds the sites, and loads those of one process."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Self

from lightning import LightningDataModule

from fedgraph.data.layout import Layout
from fedgraph.data.perturb import Perturbation, perturb
from fedgraph.data.site_data import SiteData
from fedgraph.data.sources import find_sites, read_graph, read_source, stored_bytes
from fedgraph.data.splits import SplitName, cut_share, largest_component, split_nodes
from fedgraph.errors import require
from fedgraph.seeding import derive_seed

DEFAULT_CLIENTS = 10


class FederatedGraphs(LightningDataModule):
    """The graphs of all sites.

    Args:
        source: A folder of graphs (one site each), one graph (an .npz or .graphml file, or a
            folder with nodes.* and edges.*), or a public data set such as Cora. By default, a
            small built-in graph.
        num_clients: Into how many simulated sites to split one graph; 1 keeps it whole. By
            default 10, and 1 for predict. A folder of sites is never split.
        split: How to split one graph.
        largest_component: Whether to keep only one graph's largest connected component.
        root: Where public data sets are stored.
        nodes_file: The node table's name in each graph folder, if it is not nodes.*.
        edges_file: The edge table's name, if it is not edges.*.
        features_file: The features file's name, if it is not features.*.
        header: Whether tables have a header. Without one, the columns are column1, column2, ...;
            ids come first, and an edge is the first two columns.
        id_column: The column of node ids, if it has no usual name such as id or node.
        source_column: The column of an edge's first node, if not source, from or the like.
        target_column: The column of an edge's second node, if not target, to or the like.
        weight_column: The column of edge weights, if not weight.
        label_column: A column of known classes, used for scoring only, if not label or class.
        exclude_columns: Node columns to leave out, as [a,b].
        categorical_columns: Node columns whose numbers are categories, such as postcodes.
        hash_width: The number of features that categories, words and long-form features share.
        perturb: Damage to apply to each site, for robustness studies.
        seed: The seed of the split and the damage.
    """

    def __init__(
        self,
        source: str | None = None,
        num_clients: int | None = None,
        split: SplitName = "louvain",
        largest_component: bool = False,
        root: str = "~/.cache/fedgraph",
        nodes_file: str | None = None,
        edges_file: str | None = None,
        features_file: str | None = None,
        header: bool = True,
        id_column: str | None = None,
        source_column: str | None = None,
        target_column: str | None = None,
        weight_column: str | None = None,
        label_column: str | None = None,
        exclude_columns: list[str] | None = None,
        categorical_columns: list[str] | None = None,
        hash_width: int = 2**14,
        perturb: Perturbation = Perturbation(),  # noqa: B008 (it is frozen)
        seed: int = 0,
    ) -> None:
        super().__init__()
        self.num_clients = DEFAULT_CLIENTS if num_clients is None else num_clients
        require(self.num_clients > 0, f"--data.num_clients must be at least 1, not {num_clients}.")
        require(0 < hash_width <= 2**24, f"--data.hash_width must be from 1 to {2**24}.")
        self.source, self.split, self.root = source, split, root
        self.largest_component = largest_component
        self.hash_width, self.perturb, self.seed = hash_width, perturb, seed
        self.layout = Layout(
            nodes_file=nodes_file,
            edges_file=edges_file,
            features_file=features_file,
            header=header,
            id_column=id_column,
            source_column=source_column,
            target_column=target_column,
            weight_column=weight_column,
            label_column=label_column,
            exclude_columns=tuple(exclude_columns or ()),
            categorical_columns=tuple(categorical_columns or ()),
        )
        self.names: list[str] = []
        self.sites: list[SiteData] = []
        self.cut_share: float | None = None

    @classmethod
    def from_sites(cls, sites: Sequence[SiteData], hash_width: int = 2**14) -> Self:
        """Sites that are already in memory."""
        data = cls(hash_width=hash_width)
        data.take(sites)
        return data

    def take(self, sites: Sequence[SiteData]) -> None:
        """Use sites that are already in memory, in place of the source."""
        self.sites = [self._damaged(site) for site in sites]
        self.names = sorted(site.name for site in sites)

    def load(self, rank: int = 0, world_size: int = 1) -> list[SiteData]:
        """Read this process's sites, once. `names` lists those of all processes."""
        if self.names:
            return self.sites
        if paths := find_sites(self.source, self.layout):
            sizes = {name: stored_bytes(path) for name, path in paths.items()}
            own = spread(sizes, world_size)[rank]
            sites = [read_graph(paths[name], self.layout) for name in own]
        else:
            sizes, sites = self._split_one_graph(rank, world_size)
        self.sites, self.names = [self._damaged(site) for site in sites], sorted(sizes)
        return self.sites

    def describe_split(self) -> str | None:
        """A sentence that says the sites are simulated, if they are."""
        if self.cut_share is None:
            return None
        return (
            f"Simulating {len(self.names)} sites from one graph: the {self.split} split cut "
            f"{self.cut_share:.1%} of the edges."
        )

    def train_dataloader(self) -> list[int]:
        # One batch on every process: an epoch is a round, and the graphs stay with their sites.
        return [0]

    test_dataloader = predict_dataloader = train_dataloader

    def _split_one_graph(self, rank: int, world_size: int) -> tuple[dict[str, int], list[SiteData]]:
        graph = read_source(self.source, self.layout, self.root)
        if self.largest_component:
            graph = graph.subgraph(graph.name, largest_component(graph.adjacency))
        if self.num_clients == 1:
            return {graph.name: graph.num_nodes}, [graph] if rank == 0 else []
        parts = split_nodes(graph.adjacency, self.num_clients, self.split, self.seed)
        self.cut_share = cut_share(graph.adjacency, parts)
        digits = len(str(len(parts) - 1))
        nodes = {f"client_{index:0{digits}}": part for index, part in enumerate(parts)}
        sizes = {name: len(part) for name, part in nodes.items()}
        return sizes, [
            graph.subgraph(name, nodes[name]) for name in spread(sizes, world_size)[rank]
        ]

    def _damaged(self, site: SiteData) -> SiteData:
        if self.perturb == Perturbation():
            return site
        seed = derive_seed(self.seed, site.name, "perturb")
        return replace(site, corrupt=partial(perturb, shares=self.perturb, seed=seed))


def spread(sizes: Mapping[str, int], world_size: int) -> list[list[str]]:
    """Each process's sites: the largest remaining site goes to the least loaded process."""
    shares: list[list[str]] = [[] for _ in range(world_size)]
    for name in sorted(sizes, key=lambda name: (-sizes[name], name)):
        min(shares, key=lambda share: sum(sizes[held] for held in share)).append(name)
    return [sorted(share) for share in shares]
