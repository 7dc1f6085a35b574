"""What one node holds can be worked out of plain uploads, and not out of protected ones."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from fedgraph.core.messages import packed
from fedgraph.core.site import Site
from fedgraph.data.columns.column import Column
from fedgraph.data.logs.events import Events
from fedgraph.nn.bundles import bundle_means, bundles_of
from fedgraph.run.audit import run_reconstruction
from fedgraph.run.build import resolve
from fedgraph.run.collect import collect
from tests.helpers import (
    as_table,
    build,
    clusters_of,
    command,
    fit,
    planted_sites,
    randn,
    refusal,
    toy_sites,
    train,
)

AUDIT = ("audit", "--only=reconstruction", "--trainer.max_epochs=1")


def with_log(site):
    sources, targets = site.adjacency.nonzero()
    amounts = np.random.default_rng(0).uniform(1, 9, len(sources)).astype(np.float32)
    events = Events(site.num_nodes, sources, targets, np.ones_like(amounts), amounts)
    site.matrix[0, 0] = np.nan
    return replace(as_table(site), events=events)


def recovered(**model):
    config = resolve({"model": model, "trainer": {"max_epochs": 2}})
    sites = [*map(with_log, planted_sites(2, 150, 3, noise=1.0))]
    return [finding.recovered for finding in run_reconstruction(config, sites, None)]


def test_every_secret_is_recovered_without_the_protection():
    found = recovered(min_group_size=1)
    assert len(found) == 7 and all(found)


def test_none_is_recovered_with_it():
    assert recovered(protect_nodes=True) == [0] * 7


@pytest.mark.processes
def test_the_command_fails_if_the_protection_does(toy_folder, monkeypatch):
    command(*AUDIT, "--data.source", toy_folder, "--output", "found.json")
    found = json.loads(Path("found.json").read_text())
    assert [finding["recovered"] for finding in found["reconstruction"]["deployed"]] == [0] * 6
    monkeypatch.setattr(Site, "_bundled", lambda self, nodes: nodes)
    assert "rows, from anchors" in refusal(*AUDIT, "--data.source", toy_folder)


def test_a_plain_fits_checkpoint_holds_no_stray_word_and_no_huge_number():
    def run(stray):
        sites = planted_sites(3, 100, 3, noise=0.5)
        sites[0].matrix[1, 1] = stray
        sites = [*map(as_table, sites)]
        name, column = next(iter(sites[0].columns.items()))
        cells = ["0.5 quillwort", *column.cells()[1:]]
        sites[0].columns[name] = Column.of(name, cells, "here")
        federation = train(build(max_clusters=6), sites, rounds=1)
        return packed(federation.checkpoint().to_plain()).numpy().tobytes(), collect(federation)

    (saved, result), (other, _) = run(987654321), run(123456)
    assert b"quillwort" not in saved and saved == other
    assert "lie far from all others: 1 in" in result.summary.notes[-1]
    assert result.summary.scores["pooled/acc"] == 1 and result.assignments[0].novelty[1] > 100


def test_a_small_protecting_site_is_aligned_and_moves_its_own_rows_as_its_uploads():
    first, second, third = planted_sites(3, 36, 3, features=40, noise=0.5)
    sites = [first, second, replace(third, matrix=third.matrix + 20)]
    federation = train(build(protect_nodes=True, max_clusters=6), sites, rounds=0)
    for site in federation.sites:
        model = federation.model_for(site)
        graphs = site.prepare(model), site.prepare_privately(model)
        assert torch.allclose(*(graph.raw.x.mean(0) for graph in graphs), atol=0.5)
    assert collect(federation).summary.scores["pooled/acc"] == 1


@pytest.mark.parametrize(("size", "least"), [(3, 5), (9, 5), (10, 5), (301, 5), (200, 17)])
def test_bundles_are_large_enough_in_any_order_and_keep_the_sum(size, least):
    points, order = randn(size, 4), randn(size, seed=1).argsort()
    bundles = bundles_of(points, least)
    sizes, means = bundles.bincount(), bundle_means(points, bundles)
    assert min(least, size) <= sizes.min() <= sizes.max() < 2 * least
    assert torch.allclose(means.sum(0), points.sum(0), atol=1e-4)
    shuffled = bundle_means(points[order], bundles_of(points[order], least))
    assert torch.allclose(shuffled, means[order], atol=1e-5)


def test_bundles_do_not_mix_groups_that_lie_apart():
    groups = torch.arange(4).repeat_interleave(torch.tensor([7, 23, 50, 11]))
    bundles = bundles_of(20 * torch.eye(4)[groups] + randn(91, 4), 5)
    assert len(torch.stack([groups, bundles]).unique(dim=1).T) == bundles.max() + 1


def test_protection_keeps_clear_clusters_and_invents_none():
    from sklearn.metrics import adjusted_rand_score

    plain, protected = (clusters_of(fit(toy_sites(), protect_nodes=on)) for on in (False, True))
    assert adjusted_rand_score(np.ravel(plain), np.ravel(protected)) == 1
    cloud = planted_sites(3, 200, 1, features=2, noise=1.0)
    assert len(np.unique(clusters_of(fit(cloud, protect_nodes=True)))) == 1
