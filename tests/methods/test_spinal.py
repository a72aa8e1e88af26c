import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from scipy.sparse import coo_array, csr_array
from support import SHARED, needs_data

import fgvc_dask as fd
from fgvc_dask.methods.segmentation import pairs
from fgvc_dask.methods.segmentation.spinal_coarse import confidence


def random_graph(rng, n, degree=4):
    upper = np.triu(rng.random((n, n)) < degree / n, 1)
    return upper | upper.T


def slow_confidence(graph1, graph2, similarity, alpha, matching):
    p = alpha + (1 - alpha) * similarity
    for _ in range(14):
        support, tau = np.zeros_like(p), np.median(p) if matching == "greedy" else -1
        for u, v in np.ndindex(p.shape):
            xs, ys = np.flatnonzero(graph1[u]), np.flatnonzero(graph2[v])
            high = sorted(((x, y) for x in xs for y in ys if p[x, y] > tau), key=lambda h: -p[h])
            chosen = []
            for x, y in high:
                if all(x != a and y != b for a, b in chosen):
                    chosen.append((x, y))
            if matching == "exact":
                rows, columns = linear_sum_assignment(p[np.ix_(xs, ys)], maximize=True)
                chosen = zip(xs[rows], ys[columns], strict=True)
            shares = (p[x, y] / graph1[x].sum() / graph2[y].sum() for x, y in chosen)
            support[u, v] = np.sqrt(len(high)) * sum(shares)
        p = alpha * support + (1 - alpha) * similarity
    return p


@pytest.mark.parametrize("matching", ["greedy", "exact"])
def test_the_coarse_phase_matches_its_definition(rng, matching):
    one, other, similarity = random_graph(rng, 10), random_graph(rng, 12), rng.random((10, 12))
    found = confidence(csr_array(one * 1), csr_array(other * 1), similarity, 0.6, matching)
    np.testing.assert_allclose(found, slow_confidence(one, other, similarity, 0.6, matching), 1e-4)


@pytest.mark.parametrize("seed", range(10))
def test_every_node_of_the_smaller_graph_is_matched_once_and_the_score_is_gnas(seed):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(1, 40, 2)
    one, other, similarity = *(random_graph(rng, n, 2) for n in sizes), rng.random(sizes)
    found = fd.spinal(csr_array(one), csr_array(other), similarity, alpha=0.4)
    u, v = found.pairs.T
    assert len(set(u)) == len(set(v)) == len(u) == min(sizes)
    conserved = (one[np.ix_(u, u)] & other[np.ix_(v, v)]).sum() / 2
    assert found.score == pytest.approx(0.4 * conserved + 0.6 * similarity[u, v].sum())


@pytest.mark.parametrize("seed", range(3))
def test_the_best_component_recovers_a_subgraph_planted_in_two_graphs(seed):
    rng = np.random.default_rng(seed)
    planted, graphs = random_graph(rng, 30, 6), [random_graph(rng, n, 2) for n in (100, 120)]
    for graph in graphs:
        graph[:30, :30] = planted
    similarity = 0.6 * rng.random((100, 120))
    similarity[range(30), range(30)] += 0.55
    order = rng.permutation(120)
    similarity = similarity[:, order]
    found = fd.spinal(graphs[0], graphs[1][np.ix_(order, order)], similarity, alpha=0.1)
    u, v = found.pairs[pairs.best_component(found, similarity, 0.1)].T
    assert np.sum((u < 30) & (order[v] == u)) >= 24


@needs_data("spinal")
def test_the_published_score_on_worm_and_yeast():
    worm, yeast = (
        pairs.adjacency(np.loadtxt(SHARED / f"spinal/{name}.edges", int), n)
        for name, n in (("worm", 2805), ("yeast", 5499))
    )
    u, v, s = np.loadtxt(SHARED / "spinal/similarity.txt").T
    similarity = coo_array((s, (u.astype(int), v.astype(int))), (2805, 5499))
    assert fd.spinal(worm, yeast, similarity, alpha=0.7).score >= 1683.1
