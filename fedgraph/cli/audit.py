"""`fedgraph audit`: its flags, and what it prints."""

import json
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any, Literal

import scipy.sparse as sp

from fedgraph.cli import Call
from fedgraph.data import FederatedGraphs
from fedgraph.data.site_data import SiteData
from fedgraph.errors import require
from fedgraph.output import show, write_text
from fedgraph.privacy.audit.attack import Audit
from fedgraph.privacy.audit.evidence import CONFIDENCE, separation_limit
from fedgraph.privacy.audit.reconstruction import Finding
from fedgraph.privacy.budget import Budget
from fedgraph.run.audit import run_audit, run_reconstruction
from fedgraph.run.build import COMMAND_DEFAULTS, Parser, build, resolve
from fedgraph.run.config import stack
from fedgraph.run.federation import Federation

# From this lower bound on, an attack finds the canary at least e times as often as it errs.
EXPOSED = 1.0
# The same job three times. The first shows that the attacks work.
PROTECTIONS: dict[str, dict[str, Any]] = {
    "unprotected": {"min_group_size": 1, "withhold_rare_words": False, "protect_nodes": False},
    "simulated": {},
    "deployed": {"protect_nodes": True},
}


def run(call: Call) -> None:
    """Print the findings. If they contradict the method's guarantee, end with an error."""
    parser = Parser.for_command(call.about)
    parser.add_class_arguments(Federation, "model")
    parser.add_class_arguments(FederatedGraphs, "data")
    parser.add_seed("model", "data")
    parser.add_class_arguments(Audit)
    parser.add_argument("--trainer.max_epochs", type=int, help="The number of rounds.")
    parser.add_argument(
        "--only",
        type=Literal["reconstruction", "membership"] | None,
        help="Run one attack alone: that on what nodes hold, or that on whether one is there.",
    )
    parser.add_argument("--output", type=str | None, help="A new JSON file for the findings.")
    # A run's own config.yaml can be audited as it is.
    given = stack(*call.configs.values())
    trainer = given["trainer"]
    given = {key: given[key] for key in given.keys() - {"import_from", *COMMAND_DEFAULTS}}
    rounds = {"trainer": {"max_epochs": trainer["max_epochs"]}}
    options = parser.plain(parser.parse_over(given | rounds, call.flags))
    audit = Audit(**{field.name: options[field.name] for field in fields(Audit)})
    output = options["output"] and Path(options["output"])
    require(not (output and output.exists()), f"{output} exists. Choose a new file.")

    keys = ("seed_everything", "model", "data", "trainer")
    config = resolve({"trainer": trainer}, {key: options[key] for key in keys})
    sites = build(config)[1].load()
    model, only, found = config["model"], options["only"], dict[str, Any](breaches=[])
    require(
        model["epsilon"] is None or only != "reconstruction",
        "A private run reads declared columns only, so nothing can be planted. Its guarantee "
        "covers reconstruction: test it with --only membership.",
    )
    findings = {}
    if model["epsilon"] is None and only != "membership":
        for name, changes in PROTECTIONS.items():
            findings[name] = run_reconstruction(
                config | {"model": model | changes}, sites, audit.site
            )
        show(*_reconstruction_lines(findings), *[""] * (not only))
    if only != "reconstruction":
        if not (config["data"]["source"] or model["column_bounds"]):
            sites = [*map(_as_words, sites)]
        found = run_audit(config, sites, audit)
        show(*_lines(found, audit))
    found["reconstruction"] = {name: [*map(asdict, each)] for name, each in findings.items()}
    if model["min_group_size"] > 1:  # A method that needs 1 promises nothing.
        found["breaches"] += [f.secret for f in findings.get("deployed", ()) if f.recovered]
    if output:
        write_text(output, json.dumps(found, indent=2) + "\n")
    require(not found["breaches"], f"The guarantee does not hold: {'; '.join(found['breaches'])}.")


def _as_words(site: SiteData) -> SiteData:
    """The built-in graph with words, a few of them unused, so that it needs no declaration."""
    assert site.matrix is not None
    words = sp.csr_array(site.matrix > 1.5, dtype="float32")
    words.resize(site.num_nodes, site.matrix_width + 16)
    return replace(site, matrix=words)


def _reconstruction_lines(findings: dict[str, list[Finding]]) -> list[str]:
    lines = [
        "Recovered from one site's uploads in a whole job, before any masking:",
        f"\n  {'secret':42}" + "".join(f"{name:>13}" for name in findings),
    ]
    for row in zip(*findings.values(), strict=True):
        counts = "".join(f"{finding.recovered:13}" for finding in row)
        lines.append(f"  {row[0].secret:42}{counts}  {', '.join(row[-1].uploads)}".rstrip())
    if any(finding.recovered for finding in findings["deployed"]):
        return [*lines, "\nSingle nodes are exposed, even under a deployed site's default policy."]
    verdict = "Nothing was recovered under a deployed site's default policy."
    return [*lines, f"\n{verdict} Other attacks might do better."]


def _lines(found: dict[str, Any], audit: Audit) -> list[str]:
    knows = f"{audit.unknown:.0%} of the others left out" if audit.unknown else "the others known"
    lines = [
        f"Site '{found['site']}', {found['nodes']:,} nodes: {audit.trials:,} transcripts with one "
        f"of {audit.canaries} canaries, and as many without, with {knows}.",
        *["The uploads have no noise, so the trials repeat."] * found["repeatable"],
        f"\n  {'upload':24}{'AUC':>6}",
        *(f"  {name:24}{value:6.2f}" for name, value in found["auc_by_upload"].items()),
        f"\nAUC {found['auc']:.3f} over all uploads, where 0.5 is guessing.",
        f"Lower bound on epsilon: {found['epsilon_bound']:.2f}, with {CONFIDENCE:.0%} confidence.",
    ]
    if not found["stated"]:
        exposed = found["epsilon_bound"] >= EXPOSED
        verdict = "The canaries are exposed." if exposed else "This attack found little."
        return [
            *lines,
            f"{verdict} The method states no guarantee; --config private has one.",
        ]
    budget = Budget(**found["stated"])
    if found["separation"] is not None:
        limit = separation_limit(budget)
        lines.append(f"Separation {found['separation']:.2f}, where the budget allows {limit:.2f}.")
    within = f"That is within the stated epsilon of {budget.epsilon:g}. An audit cannot prove it."
    return lines + [within] * (not found["breaches"])
