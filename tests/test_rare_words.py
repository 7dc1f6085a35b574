"""`--model.withhold_rare_words`: no upload depends on what few of a site's nodes have."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
import torch

from fedgraph import FederatedClustering
from fedgraph.core.messages import Broadcast
from fedgraph.data import FederatedGraphs
from fedgraph.data.columns.text import Embedded
from fedgraph.data.features import measures, pooled_schema
from fedgraph.data.rare import without_rare
from fedgraph.data.schema import Schema
from fedgraph.data.write import write_site
from fedgraph.run.collect import collect
from fedgraph.run.simulation import Simulation
from fedgraph.run.trainer import make_trainer
from fedgraph.run.warm_start import warm_start
from tests.helpers import build, toy_sites, with_columns

# So few that every rare word shares its column with a common one.
HASH_WIDTH = 8
WITHHOLD = {"withhold_rare_words": True}


def wordy(site, secret, holders):
    """A site with features of every form. In each, the `holders` alone have the `secret`."""
    topics = site.labels.tolist()
    rare = [secret if node in holders else "" for node in range(site.num_nodes)]
    texts = {
        "note": [
            f"this one is all about topic{t} and t{t} {r}"
            for t, r in zip(topics, rare, strict=True)
        ],
        "tags": [f"all;tag{t};{r}" for t, r in zip(topics, rare, strict=True)],
        "ward": [r or ("" if node < 10 else f"ward{topics[node]}") for node, r in enumerate(rare)],
    }
    flag = np.array([float(len(r)) for r in rare])
    wide = sp.csr_array(np.column_stack([np.eye(3)[topics], flag]).astype(np.float32))
    site = replace(site, matrix=wide, entries=wide, vocabulary=("a", "b", "c", secret))
    return with_columns(site, flag=flag, **{name: np.array(cells) for name, cells in texts.items()})


def wordy_sites(secret="lupus", holders=(0, 1, 2, 3)):
    return [wordy(site, secret, holders) for site in toy_sites()]


def run(federation, sites):
    data = FederatedGraphs.from_sites(sites, HASH_WIDTH)
    make_trainer(1).fit(federation, datamodule=data)
    return federation


@pytest.fixture
def uploads(monkeypatch):
    """Fits a federation, and gives every tensor that its sites sent."""
    sent, exchange = [], Simulation.exchange

    def recorded(simulation, *args):
        for site in simulation.sites:
            site.shares_words = True
        updates = exchange(simulation, *args)
        sent.extend(v.tolist() for u in updates for own in u.values.values() for v in own.values())
        return updates

    def of(federation, sites):
        sent.clear()
        run(federation, sites)
        return list(sent)

    monkeypatch.setattr(Simulation, "exchange", recorded)
    return of


@pytest.mark.parametrize("form", [np.array, sp.csr_array])
def test_a_column_stays_only_if_enough_rows_have_it(form):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(12, 40)) * (rng.random((12, 40)) < 0.3)
    expected = np.array([own if np.count_nonzero(own) >= 4 else 0 * own for own in x.T]).T
    given = form(x)
    assert np.array_equal(sp.csr_array(without_rare(given, 4)).toarray(), expected)
    assert np.array_equal(sp.csr_array(given).toarray(), x) and 0 < expected.any(0).sum() < 40


def test_repeats_and_empty_cells_do_not_make_a_word_common():
    repeated = sp.csr_array(([1.0, 1.0, 1.0, 0.0], [0, 0, 0, 0], [0, 3, 4]), (2, 1))
    assert without_rare(repeated, 2).nnz == 0
    gaps = np.array([[7, 7], [np.nan, np.nan], [np.nan, 0]])
    assert np.array_equal(without_rare(gaps, 2), [[np.nan, 0], [np.nan] * 2, [np.nan, 0]], True)


@pytest.mark.parametrize("config", ["default", "kfed"])
def test_changing_a_rare_word_changes_no_upload(config, uploads):
    def sent(sites, **model):
        return uploads(build(config, max_clusters=4, **model), sites)

    first, second = wordy_sites(), wordy_sites("sarcoidosis", (5, 8))
    assert sent(first, **WITHHOLD) == sent(second, **WITHHOLD)
    if config == "default":
        assert sent(first, withhold_rare_words=False) != sent(second, withhold_rare_words=False)


def test_nor_in_a_warm_start_from_a_model_that_knows_the_word(uploads):
    common = wordy_sites(holders=range(10))
    saved = run(build(max_clusters=4, **WITHHOLD), common).checkpoint().to_plain()

    def sent(sites):
        federation = build(max_clusters=4, **WITHHOLD)
        warm_start(federation, saved)
        return uploads(federation, sites)

    assert sent(wordy_sites()) == sent(wordy_sites("sarcoidosis", (5, 8)))


def test_the_run_says_how_much_was_withheld_and_names_no_cluster_by_it():
    summary = collect(run(build(max_clusters=4, **WITHHOLD), wordy_sites())).summary
    # At each of 3 sites, 4 nodes have the secret in 6 forms. A node has 8 words, 2 tags and 2
    # entries, and 50 have a ward.
    assert summary.withheld == {"values": 72, "of": 72 + 3 * (60 * 12 + 50)}
    assert "72 of 2,382 non-zero feature values (3%)" in summary.notes[-1]
    assert "lupus" not in str([summary.features, [own["words"] for own in summary.clusters]])


def test_a_site_can_insist_and_its_stricter_minimum_counts():
    data = wordy_sites(holders=range(6))[0]
    model = Broadcast(schema=pooled_schema([data], HASH_WIDTH).to_json())

    def holders(job, *limits):
        site = build(withhold_rare_words=job).method.make_site(data)
        site.tighten(*limits)
        return int(torch.count_nonzero(site.prepare(model).raw.x.to_dense()[:, 3]))

    assert [holders(False, 7), holders(True, 2), holders(True, 7)] == [6, 6, 0]
    assert [holders(False, 6, True), holders(False, 7, True)] == [6, 0]


def test_a_language_model_is_refused_since_it_reads_every_word():
    site = replace(wordy_sites()[0], withhold_below=5)
    with pytest.raises(ValueError, match="'note' goes through a language model"):
        measures(site, Schema.of(4, {"note": Embedded("m", 2)}, True, HASH_WIDTH))


def test_predict_gives_the_fits_clusters_even_to_a_few_nodes_whose_words_are_all_rare(tmp_path):
    sites = [replace(site, matrix=None, columns={}) for site in wordy_sites()]
    few = sites[0].subgraph("few", np.unique(sites[0].labels, return_index=True)[1])
    for site in sites:
        write_site(tmp_path / "sites" / site.name, site)
    write_site(tmp_path / "new" / "few", few)
    model = FederatedClustering(rounds=1, config={"model": WITHHOLD | {"max_clusters": 6}})
    fitted = model.fit(tmp_path / "sites").labels_
    assert all(map(np.array_equal, model.predict(tmp_path / "sites").values(), fitted.values()))
    predicted = model.predict_details(tmp_path / "new")
    assert predicted.cluster.tolist() == fitted["site0"][few.ids].tolist()
    assert predicted.cluster.nunique() == 3 and (predicted.novelty < 1).all()
