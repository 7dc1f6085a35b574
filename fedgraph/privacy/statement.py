"""The guarantee in words, for `summary.json`, the report and the terminal."""

from typing import Any

from fedgraph.data.schema import Schema
from fedgraph.privacy.budget import Budget

NOT_COVERED = [
    "A site's own assignments and report.",
    "The sites' names, and the names, kinds, widths and bounds of the columns.",
    "How the files are read into a graph, and how a simulation splits one graph into sites.",
    "Whether a site can read its files, and the time and memory that it takes to answer.",
    "What the features of a node's neighbours say about it.",
    "A person with several nodes, or in several runs, at this epsilon: the costs add up.",
    "A site that runs other code, or an error in the proof, which has had no outside review.",
]
RESULTS = {
    "coordinator": "This report is covered too: its sizes are estimates from noisy totals.",
    "site": "These results come from the site's own graph. They are not private: keep them here.",
}
SIMULATED = (
    "This folder is not private, except for its checkpoint: its tables, summary, report and "
    "TensorBoard logs were made from the graphs themselves."
)


def privacy_summary(budget: Budget | None, view: str | None) -> dict[str, Any] | None:
    """`privacy` in `summary.json`. `view` says whose summary it is."""
    if not budget:
        return None
    return {
        "epsilon": budget.epsilon,
        "delta": budget.delta,
        "rho": budget.rho,
        "unit": "node",
        "guarantee": (
            f"All that left a site in the fit, and so the model, is differentially private with "
            f"epsilon {budget.epsilon:g} and delta {budget.delta:g} against adding or removing one "
            "node, with its features and all its edges."
        ),
        "these_results": RESULTS.get(view or "", SIMULATED),
        "not_covered": NOT_COVERED,
    }


def privacy_notes(schema: Schema) -> list[str]:
    """What a private run leaves out of a site's own results."""
    notes = [
        "A private model has no stability, which would take further runs, and no record of what is "
        "usual: a node's novelty is measured against the other nodes of its site."
    ]
    return notes + ["Of the long-form features' values, it uses only the sign."] * schema.long_form
