"""Made-up results with every part that a report can have."""

from pathlib import Path

import numpy as np
import torch

from fedgraph.results.assignment import Assignment
from fedgraph.results.report.page import write_report
from fedgraph.results.result import Result, Summary

MARKUP = "</script><!--<i id=odd>&lt;%{x}$a$"


def blobs(nodes, count, seed=0):
    rng = np.random.default_rng(seed)
    groups = np.arange(nodes) % count
    return (3 * rng.normal(size=(count, 16)))[groups] + rng.normal(size=(nodes, 16)), groups


def made_up(nodes=120, count=4, sites=2, labels=3, text=""):
    """A result with every part. Ids are 10, 12, ...; `text` starts all that a user wrote."""
    ids, (points, groups) = [10 + 2 * k for k in range(count)], blobs(nodes, count)
    sizes = np.bincount(groups).tolist()

    def assignment(site, rows):
        return Assignment(
            f"{text}site{site}",
            [f"{text}node{row}" for row in rows],
            torch.tensor(ids)[groups[rows]],
            torch.tensor(0.2 + 0.7 * groups[rows] / count),
            torch.tensor(points[rows]),
            stability=torch.full((len(rows),), 0.75),
            novelty=torch.tensor(1.02 * rows / nodes),
            captions=[f"{text}paper about topic{group}" for group in groups[rows]],
            labels=[f"{text}label{row % labels}" if row else None for row in rows],
        )

    def table(name, count):
        parts = np.array_split(groups, count)
        counts = (np.bincount(part, minlength=len(ids)).tolist() for part in parts)
        return {f"{text}{name}{k}": row for k, row in enumerate(counts)}

    word = {"column": f"{text}kind", "value": f"{text}trial", "kind": "category"}
    number = {"column": f"{text}age", "shown": f"{text}61 y", "shown_overall": "40 y", "effect": 2}
    clusters = [
        {
            "id": id_,
            "name": f"{text}topic{k}",
            "size": sizes[k],
            "kind": "isolated" if k == 3 else "community",
            "stability": 0.75,
            "words": [word | {"share": 0.6, "overall": 0.2}] * 12,
            "numbers": [number] * 8,
            "members": [{"site": f"{text}site0", "node": k, "caption": f"{text}typical{k}"}] * 5,
        }
        for k, id_ in enumerate(ids)
    ]
    halves = [
        {"level": 1, "id": k, "parent": None, "size": sum(sizes[k::2]), "name": f"{text}half{k}"}
        for k in range(2)
    ]
    leaves = [
        {"level": 2, "id": row["id"], "parent": k % 2, "size": row["size"], "name": row["name"]}
        for k, row in enumerate(clusters)
    ]
    grew = {"id": 10, "name": f"{text}topic0", "change": "grew", "before": 24, "after": 30}
    merged = {"id": 11, "name": f"{text}gone", "change": "merged", "before": 6, "after": 0}
    summary = {
        "view": "fit",
        "clusters": clusters,
        "links": (1 + 20 * np.eye(count) + np.eye(count, k=1) + np.eye(count, k=-1)).tolist(),
        "site_sizes": table("site", sites),
        "label_sizes": table("label", labels),
        "hierarchy": halves + leaves,
        "level": 2,
        "stability": 0.75,
        "novelty": {"threshold": 1.0, "share": 0.012, "training_share": 0.01},
        "changes": [row | {"sentence": f"{text}It {row['change']}."} for row in (grew, merged)],
        "edits": [
            {"kind": "renamed", "before": [12], "after": [12], "sentence": f"{text}It was named."},
            {"kind": "merged", "before": [11, 12], "after": [12], "sentence": "They were merged."},
        ],
        "activity": {
            "min_group_size": 5,
            "clusters": [{"events_out": 1234, "events_in": 567, "types": []}] * count,
            "flows": {"events": (12_345 + 1000 * np.eye(count)).tolist()},
            "timeline": {
                "period": "month",
                "starts": ["2024-01-01", "2024-02-01", "2024-03-01"],
                "events": [[5, 20, 10]] * count,
            },
        },
        "warnings": [f"{text}Mind this."],
        "notes": [f"{text}A note."],
        "input": [],
        "scores": {"modularity": 0.5, "conductance": 0.2},
        "floors": {},
        "history": [{"anchors": count, "loss/Some": value} for value in (1.0, float("nan"), 0.5)],
    }
    sample = [assignment(*site) for site in enumerate(np.array_split(np.arange(nodes), sites))]
    return Result(Summary(**summary), sample, sample)


def written(result, folder="."):
    write_report(Path(folder), result)
    return Path(folder, "report.html").resolve()
