"""The short table that a run prints at its end."""

from fedgraph.data.account import input_lines
from fedgraph.metrics.scores import LABEL_SCORES
from fedgraph.results.result import Cluster, Summary

CLUSTERS_LISTED, SHIFTS_LISTED = 12, 5
NEWS = ("split", "merged", "appeared", "ended")


def score_rows(summary: Summary) -> list[tuple[str, list[float]]]:
    """The rows of the table of label scores, in percent: each score above its floor."""
    return [
        (title, [100 * scores[f"{scope}/{name}"] for name in LABEL_SCORES])
        for scope, label in (("pooled", "pooled"), ("per_client", "per client"))
        for scores, title in (
            (summary.scores, label),
            (summary.floors, f"{label}, one-cluster floor"),
        )
        if f"{scope}/acc" in scores
    ]


def cluster_lines(clusters: list[Cluster]) -> list[str]:
    """The largest clusters, each with its id, size, stability and name."""
    lines = [f"  {'id':>4} {'nodes':>10} {'stability':>10}  name"]
    for cluster in sorted(clusters, key=lambda cluster: -cluster["size"])[:CLUSTERS_LISTED]:
        stability = "" if cluster["stability"] is None else f"{cluster['stability']:.2f}"
        name = "".join(filter(str.isprintable, cluster["name"]))
        lines.append(f"  {cluster['id']:4} {cluster['size']:10,} {stability:>10}  {name}")
    rest = len(clusters) - CLUSTERS_LISTED
    return lines + [f"  The report has the other {rest}."] * (rest > 0)


def closing_table(summary: Summary) -> str:
    nodes, scores = sum(summary.cluster_sizes), summary.scores
    lines = [*input_lines(vars(summary)), ""]
    lines.append(f"{summary.num_clusters} clusters over {nodes:,} nodes")
    lines += cluster_lines(summary.clusters)
    lines += [
        f"  {change['sentence']}" for change in summary.changes or () if change["change"] in NEWS
    ]
    lines += [f"  {edit['sentence']}" for edit in summary.edits[-CLUSTERS_LISTED:]]
    shifts = sorted(summary.alignment, key=lambda shift: not shift["moved"])
    lines += [f"  {shift['sentence']}" for shift in shifts[:SHIFTS_LISTED]]
    if len(shifts) > SHIFTS_LISTED:
        lines.append(f"  The report has {len(shifts) - SHIFTS_LISTED} more such sites.")
    if summary.filter:
        lines.append(f"  {summary.filter['description']}")
    if summary.settled and summary.rounds and summary.view in ("fit", "coordinator"):
        lines.append(
            f"  The clusters settled after {summary.rounds} rounds. To run more, pass "
            "--model.stop_when_settled false."
        )
    if len(counts := [str(level["clusters"]) for level in summary.levels]) > 1:
        lines.append(f"  hierarchy.csv has levels of {', '.join(counts)} clusters.")
    if rows := score_rows(summary):
        lines.append(" " * 32 + "".join(f"{name.upper():>7}" for name in LABEL_SCORES))
        lines += [f"  {title:30}" + "".join(f"{v:7.1f}" for v in values) for title, values in rows]
    if "modularity" in scores:
        lines.append(
            f"  modularity {scores['modularity']:.3f}, conductance {scores['conductance']:.3f}"
        )
    if privacy := summary.privacy:
        lines.append(f"Privacy: {privacy['guarantee']} {privacy['these_results']}")
        lines += ["Not covered:", *(f"  {gap}" for gap in privacy["not_covered"])]
    return "\n".join(lines + [f"Warning: {warning}" for warning in summary.warnings])
