"""What the server makes of the noisy totals. None of it costs any privacy."""

import math

import torch
from torch import Tensor

from fedgraph.core.messages import Tensors
from fedgraph.privacy.method.statistics import longest_term
from fedgraph.steps.levels.hierarchy import STEP
from fedgraph.steps.levels.links import Groups, merges

# Every word that is kept adds noise to each power step, and takes time to draw it.
MIN_WORDS, MAX_WORDS, CLEARLY_SEEN = 256, 2048, 2.0
# Two groups that link less than this, for the links inside them, stay apart.
MIN_LINK_RATIO = 0.15


def column_scaling(columns: Tensors, totals: Tensors, nodes: float, noise: float) -> Tensors:
    """The arguments of `scaled_rows`, from `NoisyColumns` and the deviation of its noise."""
    length = longest_term(len(columns["numbers"]))
    gaps = totals["gaps"] * (totals["gaps"] > 3 * noise)
    filled = (nodes - length * gaps).clamp(min=max(length * noise, 1))
    shift = (length * totals["sums"] / filled).clamp(-1, 1)
    variances = (length * totals["squares"] / filled - shift**2).clamp(min=length * noise / filled)

    seen = totals["words"]
    count = min(max(int((seen > CLEARLY_SEEN * noise).sum()), MIN_WORDS), MAX_WORDS, len(seen))
    kept = seen.topk(count).indices.sort().values
    # A node with l words gave each 1 / sqrt(l), so the mean of their sum is about sqrt(l).
    frequencies = seen[kept].clamp(min=noise) * max(float(seen[kept].sum()) / nodes, 1)
    weights = (nodes / frequencies).log().clamp(min=0) + 1
    # As in the default, a word weighs on average as much as a standardised number.
    weights /= ((frequencies * weights**2).sum() / frequencies.sum()).sqrt()
    found = {"shift": shift, "scale": variances.rsqrt(), "weights": weights}
    return columns | found | {"words": columns["words"][kept]}


def denoised(table: Tensor, cells: Tensor, sizes: Tensor, noise: float) -> Tensor:
    """The symmetric table of links, drawn toward what the cells' likeness alone would predict.

    It is drawn as far as noise explains the difference, so a table that is all noise still groups
    the cells that lie near each other.
    """
    table = table.triu() + table.triu().T
    cosines, pairs = cells @ cells.T, ~torch.eye(len(cells), dtype=torch.bool)
    powers = torch.stack([cosines**power for power in range(4)], dim=2)
    terms = torch.outer(sizes, sizes).sqrt().unsqueeze(2) * powers
    predicted = terms @ (torch.linalg.pinv(terms[pairs]) @ table[pairs])
    trust = (1 - noise**2 / (table - predicted)[pairs].square().mean()).clamp(min=0)
    return (predicted + trust * (table - predicted)).clamp(min=0)


def group_cells(links: Tensor, fewest: int, most: int) -> Groups:
    """Join the two groups with the highest link ratio, as long as that raises the modularity."""
    groups = Groups.apart(links)
    for highest, merged in merges(groups, lambda found: found.link_ratios() * (found.lifts() > 1)):
        if len(merged) < fewest or highest < MIN_LINK_RATIO:
            break
        groups = merged
    # If there are still too many, a nearly empty one must go before two communities are joined.
    for _, merged in merges(groups, _modularity_gains):
        if len(groups) <= most:
            break
        groups = merged
    return groups


def coarser_levels(links: Tensor) -> list[Tensor]:
    """Each cluster's group at levels from coarse to fine. Those that link most over chance join."""
    levels = [Groups.apart(links)]
    for _, groups in merges(levels[0], Groups.lifts):
        if 1 < len(groups) <= len(levels[-1]) / STEP:
            levels.append(groups)
    return [groups.of_cell for groups in levels[::-1]]


def _modularity_gains(groups: Groups) -> Tensor:
    volumes = groups.links.sum(1)
    return groups.links - torch.outer(volumes, volumes) / volumes.sum().clamp(min=1e-12)


def links_stand_out(table: Tensor, cells: Tensor, noise: float) -> bool:
    """Whether cells that lie near each other link more than others, beyond the table's noise."""
    rows, columns = torch.triu_indices(len(cells), len(cells))
    likeness = (cells @ cells.T)[rows, columns]
    likeness -= likeness.mean()
    return float(table[rows, columns] @ likeness) > 3 * noise * math.sqrt(likeness @ likeness)
