from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import StandardScaler, normalize
from torch.testing import assert_close

from fedgraph.nn.filter import low_pass
from fedgraph.space import Projection, Scaling
from tests.helpers import build, planted_sites, toy_sites, train


def scaled(matrices):
    sites = [replace(site, matrix=x) for site, x in zip(toy_sites(), matrices, strict=True)]
    federation = train(build("default-0.1", max_clusters=4), sites, rounds=0)
    return torch.cat([site.scaled.x.to_dense() for site in federation.sites]).numpy()


@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
def test_scaling_matches_scikit_learn_on_the_pooled_rows_in_either_storage(store):
    rng = np.random.default_rng(0)
    numbers, counts = rng.normal(50, [1, 10, 100], (180, 3)), rng.poisson(0.3, (180, 20))
    x = np.hstack([counts, np.full((180, 1), 7), numbers]).astype(np.float32)
    weighted = np.sqrt(counts * TfidfTransformer().fit(counts).idf_)
    weighted *= (counts > 0).sum(0) / ((counts > 0).sum(0) + 5)
    weighted /= np.sqrt((weighted[counts > 0] ** 2).mean())
    constant = np.full((180, 1), 3**0.5)
    expected = normalize(np.hstack([StandardScaler().fit_transform(numbers), weighted, constant]))
    np.testing.assert_allclose(scaled(map(store, np.split(x, 3))), expected, atol=1e-5)


def test_a_common_word_stays_a_word_and_a_measurement_beside_words_is_standardised():
    rng = np.random.default_rng(0)
    x = np.hstack([rng.poisson([0.2] * 40 + [2], (180, 41)), rng.uniform(20, 80, (180, 1))])
    found = scaled(np.split(x.astype(np.float32), 3))
    assert (found.min(0) < 0).tolist() == [True] + [False] * 42


def test_a_million_sparse_columns_are_cut_to_the_commonest_and_stay_sparse():
    rng, sites = np.random.default_rng(0), []
    for site in toy_sites():
        rare = sp.random_array((60, 10**6 - 3), density=3e-4, rng=rng) > 0
        x = sp.hstack([rare, np.eye(3)[site.labels]], format="csr").astype(np.float32)
        sites.append(replace(site, matrix=sp.csr_array(x)))
    federation = train(build("default-0.1", max_clusters=4), sites, rounds=0)
    columns = federation.state.space.find(Scaling).columns
    assert len(columns) == 2**15 and columns[-3:].tolist() == [999_997, 999_998, 999_999]
    assert all(site.scaled.x.is_sparse_csr for site in federation.sites)


def test_the_basis_is_the_pca_of_the_pooled_filtered_features():
    sites = planted_sites(3, 150, 5, features=200, noise=1.0)
    federation = train(build("default-0.1", max_clusters=6), sites, rounds=0)
    alpha, depth = federation.state.space.find(Projection).filter.tolist()
    filtered = [low_pass(s.scaled, s.scaled.x, alpha, int(depth)) for s in federation.sites]
    leading = PCA(4).fit(normalize(torch.cat(filtered))).components_
    overlap = leading @ federation.state.space.find(Projection).basis[:, :4].numpy()
    assert np.linalg.svd(overlap, compute_uv=False).min() > 0.99
    for view in ("x", "smoothed"):
        pooled = torch.cat([getattr(site.graph, view) for site in federation.sites])
        assert pooled.mean(0).abs().max() < 1e-5


def test_moments_and_anchors_are_those_of_the_pooled_embeddings():
    federation = train(build("default-0.1", max_clusters=6), toy_sites(), rounds=0)
    h = torch.cat([site.received.h for site in federation.sites])
    clusters = torch.cat([site.received.clusters for site in federation.sites])
    assert_close(federation.state.shared["embedding_mean"], h.mean(0))
    assert_close(federation.state.shared["embedding_second_moment"], h.T @ h / 180)
    assert_close(federation.anchors, torch.stack([h[clusters == j].mean(0) for j in range(3)]))
