"""Apply a request to a finished model, and describe the clusters that it leaves."""

from collections.abc import Sequence
from itertools import product

import torch

from fedgraph.core.server import Server
from fedgraph.core.shared import ClusterIds
from fedgraph.core.site import Site
from fedgraph.core.state import MAX_CLUSTERS, ServerState
from fedgraph.errors import FedGraphError, require
from fedgraph.nn.levels import Tree
from fedgraph.results.activity.step import DescribeActivity
from fedgraph.results.closing.step import ClusterSummary, DescribeClusters, tell_sites
from fedgraph.results.describe.names import joint_name, opening
from fedgraph.results.edit.parts import Inside, find_parts
from fedgraph.results.edit.request import Request, in_words
from fedgraph.results.edit.totals import merge_totals
from fedgraph.results.edit.trees import divided, flat_tree, merged
from fedgraph.results.edit_log import EditLog
from fedgraph.results.refresh.carry import Lineage
from fedgraph.results.result import Edit, Names, Row
from fedgraph.results.site_view import Outline
from fedgraph.results.stability.measure import Alternatives
from fedgraph.steps.filter.choice import ChosenFilter, links_of
from fedgraph.steps.levels.hierarchy import write_levels


def apply_edits(server: Server, request: Request, sites: Sequence[Site]) -> None:
    """Change the model in `server.state`. Only a split needs `sites`."""
    state, before = server.state, ClusterIds.of_model(server.anchors, server.state.shared)
    request.check_ids(before.ids.tolist())
    if request.reshapes:
        state.shared = state.shared | before.to_shared()
    found, names = _found_names(server), dict(request.names)
    for heir, *others in _merge(server, request.groups) if request.groups else ():
        names = {heir if number in others else number: name for number, name in names.items()}
        if found:  # Words that mark the whole would often speak of one part alone.
            parts = [opening(found.pop(number)["name"]) for number in (heir, *others)]
            found[heir] = {"name": joint_name(parts)}
    for number, count in request.counts.items():
        _split(server, sites, number, count)
        found.pop(number, None)
    _rename(server, names, found)

    if request.reshapes:
        _describe_again(server, bool(sites))
        if Names.read(state):  # A group whose row is empty gets a name from its nodes.
            outline = Outline.of(server.broadcast(""))
            levels: list[list[Row]] = [[{} for _ in outline.ids_at(k)] for k in outline.levels]
            levels[outline.main - 1] = [found.get(number, {}) for number in _ids(server)]
            Names(levels).write(state)


def _rename(server: Server, names: dict[int, str], found: dict[int, Row]) -> None:
    for number, name in names.items():
        sentence = f"Cluster {number} was named “{name}”."
        edit = Edit(kind="renamed", before=[number], after=[number], name=name, sentence=sentence)
        _log(server.state, edit)
    current = {number: row["name"] for number, row in found.items()}
    current |= EditLog.of(server.state.shared).names
    for (number, name), other in product(names.items(), _ids(server)):
        require(
            other == number or current.get(other, "").casefold() != name.casefold(),
            f"Clusters {in_words([number, other])} cannot both be named '{name}'.",
        )


def _ids(server: Server) -> list[int]:
    return ClusterIds.of_model(server.anchors, server.state.shared).ids.tolist()


def _tree(server: Server) -> Tree:
    return Tree.of(server.anchors, server.state.shared) or flat_tree(server.anchors)


def _totals(state: ServerState) -> ClusterSummary:
    totals = ClusterSummary.read(state)
    assert totals
    return totals


def _found_names(server: Server) -> dict[int, Row]:
    """The name and kind that the run gave each cluster, by id, if it kept them."""
    names, main = Names.read(server.state), Outline.of(server.broadcast("")).main
    rows = names.levels[main - 1] if names else _totals(server.state).clusters
    return {
        number: {"name": row["name"], "kind": row["kind"]}
        for number, row in zip(_ids(server), rows, strict=False)
    }


def _log(state: ServerState, edit: Edit) -> None:
    state.shared = state.shared | EditLog([*EditLog.of(state.shared).edits, edit]).to_shared()


def _store(state: ServerState, tree: Tree, ids: list[int]) -> None:
    earlier = ClusterIds.of(state.shared)
    assert earlier
    state.anchors = tree.anchors
    write_levels(state, tree.leaves, tree.parents, list(tree.paths.T), bool(tree.assigns))
    numbered = ClusterIds(torch.tensor(ids), earlier.unused.clamp(min=max(ids) + 1))
    state.shared = state.shared | tree.to_shared() | numbered.to_shared()


def _merge(server: Server, groups: list[list[int]]) -> list[list[int]]:
    """Return the groups, each from its largest cluster, whose id goes on."""
    state, ids, sizes = server.state, _ids(server), _totals(server.state).sizes
    members = {position: [position] for position in range(len(ids))}
    heirs = torch.arange(len(ids))
    for group in groups:
        heir, *others = parts = sorted(map(ids.index, group), key=lambda k: (-sizes[k], k))
        members = {k: v for k, v in members.items() if k not in others} | {heir: parts}
        heirs[others] = heir
        sentence = f"Clusters {in_words(group)} were merged, as cluster {ids[heir]}."
        before = [ids[k] for k in parts]
        _log(
            state,
            Edit(kind="merged", before=before, after=before[:1], name=None, sentence=sentence),
        )
    tree = merged(_tree(server), heirs, torch.tensor(sizes).float().clamp(min=1))
    _store(state, tree, [ids[k] for k in members])
    merge_totals(state, list(members.values()))
    return [[ids[k] for k in parts] for parts in members.values() if len(parts) > 1]


def _split(server: Server, sites: Sequence[Site], number: int, count: int | None) -> None:
    state, ids, least = server.state, _ids(server), server.settings.min_group_size
    _deliver(server, sites)
    chosen = ChosenFilter.read(state)
    by_edges = links_of(state) == "alike" and not (chosen and chosen.made_edges)
    nodes = Inside.of(sites, ids.index(number))
    parts = find_parts(nodes, count, least, by_edges, server.generator(f"split {number}"))
    if parts is None:
        raise FedGraphError(
            f"Cluster {number}, with {len(nodes.h):,} nodes, does not divide into "
            f"{count or 'several'} parts of at least {least} nodes (--model.min_group_size)."
        )
    require(
        parts.has_evidence or count,
        f"The data shows no evidence that cluster {number} has parts, so nothing was changed. To "
        f"divide it all the same, give a count, as in {{{number}: 2}}.",
    )
    numbered = ClusterIds.of_model(server.anchors, state.shared)
    new = [int(numbered.unused) + k for k in range(len(parts.centres) - 1)]
    require(len(ids + new) <= MAX_CLUSTERS, f"A model has at most {MAX_CLUSTERS:,} clusters.")
    _store(state, divided(_tree(server), ids.index(number), parts.centres), ids + new)
    _measure_parts(server, sites, [ids.index(number), *range(len(ids), len(ids + new))])

    sentence = f"Cluster {number} was split into {in_words([number, *new])}. "
    if not parts.has_evidence:
        sentence += "The count was given, and the data shows no evidence for these parts."
    else:
        sentence += "The count was given." if count else "That count has the highest score."
    after = [number, *new]
    _log(state, Edit(kind="split", before=[number], after=after, name=None, sentence=sentence))


def _deliver(server: Server, sites: Sequence[Site]) -> None:
    for site in sites:
        site.receive(server.broadcast(site.name))


def _measure_parts(server: Server, sites: Sequence[Site], parts: list[int]) -> None:
    """Give the parts a stability, against the other clusterings that the fit has made."""
    if not (others := Alternatives.of(server.state.shared)):
        return
    _deliver(server, sites)
    count, nodes = len(server.anchors), [site.unbundled for site in sites]
    h = torch.cat([server.anchors, *(part.h.cpu() for part in nodes)])
    clusters = torch.cat([torch.arange(count), *(part.clusters.cpu() for part in nodes)])
    sets = others.centres.split(others.sizes.tolist())
    found = Alternatives.compare(sets, h, torch.ones(len(h)), clusters)
    same = [position for position in range(count) if position not in parts]
    found.overlap[same], found.of_clusters[same] = others.overlap[same], others.of_clusters[same]
    server.state.shared = server.state.shared | found.to_shared()


def _describe_again(server: Server, has_sites: bool) -> None:
    """Replace the totals with the sites' own, if they may be asked. Novelty and stability stay."""
    state, shared = server.state, server.state.shared
    state.memory.pop(Lineage.key, None)
    for step in server.callbacks if has_sites else ():
        if isinstance(step, DescribeClusters):
            state.warnings.pop("sites", None)
        if isinstance(step, DescribeClusters | DescribeActivity):
            step.on_finish(server)
    state.shared = state.shared | shared
    tell_sites(state, torch.tensor(_totals(state).sizes))
