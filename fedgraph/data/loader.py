"""Find the sites, and load those of one process. Nothing here needs torch."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from fedgraph.data.account import Account
from fedgraph.data.inventory import Gather, alone
from fedgraph.data.layout import Layout
from fedgraph.data.matrices import share_unit_weights
from fedgraph.data.perturb import Perturbation, perturb
from fedgraph.data.readers.discovery import find_sites
from fedgraph.data.readers.folders import stored_bytes
from fedgraph.data.readers.sources import read_graph, read_source
from fedgraph.data.recode import absent_sites, recoded
from fedgraph.data.remote import Cut
from fedgraph.data.site_data import SiteData
from fedgraph.data.splits import (
    NO_SITE,
    SplitName,
    cut_share,
    default_split,
    largest_component,
    split_by_column,
    split_nodes,
)
from fedgraph.errors import require
from fedgraph.seeding import derive_seed

DEFAULT_CLIENTS = 10
MAX_SITES = 1000


class SiteLoader:
    """The graphs of all sites.

    Args:
        source: A folder of graphs (one site each), one graph (a graph file, a workbook, or a
            folder with nodes.* and edges.*), or a public data set such as Cora. By default, a
            small built-in graph.
        num_clients: Into how many simulated sites to split one graph; 1 keeps it whole. By
            default 10, and 1 for predict. A folder of sites is never split.
        split: How to split one graph. By default louvain, or votes above 5 million edges.
        largest_component: Whether to keep only one graph's largest connected component.
        root: Where public data sets are stored.
        hash_width: The number of features that categories, words and long-form features share.
        perturb: Damage to apply to each site, for robustness studies.
        seed: The seed of the split and the damage.
        reading: How files and columns are read, as the fields of `Layout`.
    """

    def __init__(
        self,
        source: str | None = None,
        num_clients: int | None = None,
        split: SplitName | None = None,
        largest_component: bool = False,
        root: str = "~/.cache/fedgraph",
        hash_width: int = 2**14,
        perturb: Perturbation = Perturbation(),  # noqa: B008 (it is frozen)
        seed: int = 0,
        **reading: Any,
    ) -> None:
        super().__init__()  # In `FederatedGraphs`, that of the LightningDataModule.
        self.num_clients = DEFAULT_CLIENTS if num_clients is None else num_clients
        require(self.num_clients > 0, f"--data.num_clients must be at least 1, not {num_clients}.")
        require(0 < hash_width <= 2**24, f"--data.hash_width must be from 1 to {2**24}.")
        require(source is None or source.strip(), "--data.source is empty.")
        self.given_clients = num_clients
        self.source, self.split, self.root = source, split, root
        self.largest_component = largest_component
        self.hash_width, self.perturb, self.seed = hash_width, perturb, seed
        self.layout = Layout(**reading)
        self.account = Account()
        self.names: list[str] = []
        self.sites: list[SiteData] = []
        self.cut_share: float | None = None
        self.cut_edges = 0

    @classmethod
    def from_sites(cls, sites: Sequence[SiteData], hash_width: int = 2**14) -> Self:
        """Sites that are already in memory."""
        data = cls(hash_width=hash_width)
        data.take(sites)
        return data

    def take(self, sites: Sequence[SiteData]) -> None:
        """Use sites that are already in memory, in place of the source."""
        found = {name for site in sites for name in site.account.column_names}
        self._keep(list(sites), [site.name for site in sites], True, found)

    def load(self, rank: int = 0, gather: Gather = alone) -> list[SiteData]:
        """Read this process's sites, once. `names` lists those of all processes.

        Args:
            rank: This process's number.
            gather: Joins the lists of all processes, so that bad input in one stops them all.
        """
        if self.names:
            return self.sites
        locate = cache(self.locate)
        # On several machines, each may see the files of other sites.
        seen = gather(lambda: [{name: stored_bytes(path) for name, path in locate()[0].items()}])
        read = cache(partial(self._read, *locate(), seen, rank))
        found = gather(lambda: [name for site in read()[1] for name in site.account.column_names])
        names, sites, real = read()
        across = [site.remote.weights for site in sites if site.remote]
        share_unit_weights([site.adjacency for site in sites] + across)
        self._keep(sites, names, real, set(found))
        return self.sites

    def locate(self) -> tuple[dict[str, Path], str | None]:
        """Each site's path if the source is a folder of sites, and otherwise the one graph."""
        paths = find_sites(self.source, self.layout, self.account)
        if not paths:
            return {}, self.source
        if not self.layout.site_column:
            return paths, None
        require(len(paths) == 1, "--data.site_column needs one graph, not a folder of sites.")
        return {}, str(*paths.values())

    def describe_split(self) -> str | None:
        """A sentence that says how one graph became several sites, if it did."""
        if self.cut_share is None:
            return None
        if (column := self.layout.site_column) and len(self.names) == 1:
            return f"Column '{column}' names one site."
        if self.layout.item_column or not self.cut_edges:
            how = f"Column '{column}' names" if column else f"The {self.split} split simulates"
            items = " Shared items link the nodes within each." * bool(self.layout.item_column)
            return f"{how} {len(self.names)} sites.{items}"
        fate = "kept" if self._keeps_cut_edges else "dropped"
        if column:
            return (
                f"Column '{column}' names {len(self.names)} sites. The {self.cut_edges:,} edges "
                f"between sites, {self.cut_share:.1%} of all, are {fate}."
            )
        return (
            f"Simulating {len(self.names)} sites from one graph: the {self.split} split cut "
            f"{self.cut_share:.1%} of the edges, which are {fate}."
        )

    @property
    def _keeps_cut_edges(self) -> bool:
        """Shared items link no sites, and in overlapping parts a remote node has no one site."""
        overlaps = self.split == "metis_overlapping" and not self.layout.site_column
        return self.layout.between_sites == "keep" and not (overlaps or self.layout.item_column)

    def _keep(self, sites: list[SiteData], names: list[str], real: bool, found: set[str]) -> None:
        """Check that every flag had something to act on."""
        problems = self.layout.unknown_names(found) or self.layout.idle_flags(found)
        # The earliest checkpoints may hold such flags, and must still open.
        require(not problems or self.layout.legacy_reading, " ".join(problems))
        real = real or bool(self.layout.site_column)
        idle = {
            "num_clients": real and self.given_clients not in (None, 1, len(names)),
            "split": real and self.split not in (None, "louvain"),
        }
        for flag in filter(idle.get, idle):
            self.account.warnings.append(f"--data.{flag} is not used: the sites are given.")
        recode = self.layout.recode or {}
        self.account.simulated = not real
        self.account.notes += absent_sites(recode, names)
        self.sites = [self._damaged(recoded(site, recode)) for site in sites]
        self.names = sorted(names)

    def _whole(self, site: SiteData) -> SiteData:
        """A graph as it was given, or its largest component."""
        if not self.largest_component:
            return site
        kept = site.subgraph(site.name, largest_component(site.adjacency))
        outside = site.num_nodes - kept.num_nodes
        site.account.notes.append(
            f"'{site.name}': {outside:,} nodes outside the largest component are left out."
        )
        return kept

    def _read(
        self, paths: dict[str, Path], source: str | None, seen: list[dict[str, int]], rank: int
    ) -> tuple[list[str], list[SiteData], bool]:
        """All sites' names, this process's sites, and whether the source gave them as sites.

        `seen` has, for each process, the sizes of the sites whose files it finds.
        """
        require(
            all(seen) or not any(seen),
            "--data.source is a folder of sites on one machine, and one graph on another.",
        )
        if paths:
            if self.largest_component:
                self.account.warnings.append(
                    "--data.largest_component is not used: the sites are given."
                )
            sites = [read_graph(paths[name], self.layout, name) for name in spread(seen)[rank]]
            return list({name for sizes in seen for name in sizes}), sites, True
        graph = self._whole(read_source(source, self.layout, self.root))
        if graph.homes is None and self.num_clients == 1:
            return [graph.name], [graph] if rank == 0 else [], False
        if graph.remote:
            self.account.warnings.append(
                f"The {graph.remote.weights.nnz:,} edges to other sites are not used, since this "
                "site alone is split. Give the folder of all sites as --data.source."
            )
        nodes = self._parts(graph)
        self.cut_share = cut_share(graph.adjacency, list(nodes.values()))
        self.cut_edges = round(self.cut_share * graph.num_edges)
        sizes = {name: len(part) for name, part in nodes.items()}
        sites = [graph.subgraph(name, nodes[name]) for name in spread([sizes] * len(seen))[rank]]
        if self._keeps_cut_edges and self.cut_edges:
            cut = Cut(graph.adjacency, graph.ids, graph.events, nodes)
            sites = [replace(site, remote=cut.edges_of(site.name)) for site in sites]
        return list(sizes), sites, False

    def _parts(self, graph: SiteData) -> dict[str, np.ndarray]:
        if graph.homes is None:
            self.split = self.split or default_split(graph.num_edges)
            parts = split_nodes(graph.adjacency, self.num_clients, self.split, self.seed)
            digits = len(str(len(parts) - 1))
            return {f"client_{index:0{digits}}": part for index, part in enumerate(parts)}
        nodes, column = split_by_column(graph.homes), graph.homes.name
        require(
            len(nodes) <= MAX_SITES,
            f"Column '{column}' names {len(nodes):,} sites; the limit is {MAX_SITES:,}.",
        )
        if NO_SITE in nodes:
            self.account.warnings.append(
                f"{len(nodes[NO_SITE]):,} nodes have no '{column}'. They form the site {NO_SITE}."
            )
        return nodes

    def _damaged(self, site: SiteData) -> SiteData:
        if self.perturb == Perturbation():
            return site
        seed = derive_seed(self.seed, site.name, "perturb")
        if site.remote:  # By its hash, so that both ends lose an edge. Rewiring it is the same.
            left = (1 - self.perturb.edge_noise) * (1 - self.perturb.edge_sparsity)
            draws = site.remote.edge_keys(site.name) / 2**64
            site = replace(site, remote=site.remote.only(draws < left))
        return replace(site, corrupt=partial(perturb, shares=self.perturb, seed=seed))


def spread(seen: Sequence[Mapping[str, int]]) -> list[list[str]]:
    """Each process's sites: the largest remaining one goes to the least loaded that sees it."""
    sizes = {name: size for found in seen for name, size in found.items()}
    shares: list[list[str]] = [[] for _ in seen]
    for name in sorted(sizes, key=lambda name: (-sizes[name], name)):
        able = [share for share, found in zip(shares, seen, strict=True) if name in found]
        min(able, key=lambda share: sum(sizes[held] for held in share)).append(name)
    return [sorted(share) for share in shares]
