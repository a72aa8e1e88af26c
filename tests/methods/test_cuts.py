import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_flow
from skimage import data, measure, segmentation

import fgvc_dask as fd
from fgvc_dask.methods.segmentation.maxflow import min_cut
from fgvc_dask.methods.segmentation.scores import agreement
from fgvc_dask.methods.segmentation.superpixels import lab_planes, most_superpixels, superpixels


@pytest.mark.parametrize("seed", range(40))
def test_the_cut_costs_what_scipys_maximum_flow_carries(seed):
    rng = np.random.default_rng(seed)
    n = rng.integers(1, 120)
    edges = np.argwhere(np.triu(rng.random((n, n)) < 4 / n, 1))
    gain, weights = rng.integers(-9, 10, n), rng.integers(0, 8, len(edges))
    capacity = np.zeros((n + 2, n + 2), np.int32)
    capacity[tuple(edges.T)] = capacity[tuple(edges.T[::-1])] = weights
    capacity[n, :n], capacity[:n, n + 1] = np.maximum(gain, 0), np.maximum(-gain, 0)
    source_side = np.append(min_cut(gain, edges, weights), [True, False])
    cost = capacity[source_side][:, ~source_side].sum()
    assert cost == maximum_flow(csr_array(capacity), n, n + 1).flow_value


def disc(rng, height=301, width=410):
    y, x = np.indices((height, width))
    inside = np.hypot(x - 0.6 * width, y - 0.4 * height) < 0.25 * height
    rgb = np.where(inside[..., None], (190, 60, 40), (60, 130, 70)) + rng.normal(
        0, 12, (*x.shape, 3)
    )
    return rgb.clip(0, 255).astype(np.uint8), inside


def test_grabcut_finds_a_disc_at_full_size_and_repeats_itself(rng):
    rgb, inside = disc(rng)
    mask = fd.grabcut(rgb, box=(140, 20, 220, 220))
    assert agreement(mask, inside)[1] > 0.99
    np.testing.assert_array_equal(mask, fd.grabcut(rgb, box=(140, 20, 220, 220)))


def test_grabcut_takes_a_box_past_the_edges_and_any_flat_or_tiny_image(rng):
    rgb, inside = disc(rng)
    assert agreement(fd.grabcut(rgb, (-5, -5, 999, 999)), inside)[1] > 0.99
    for shape in [(1, 1), (2, 9), (200, 200)]:
        mask = fd.grabcut(np.zeros((*shape, 3), np.uint8), (0, 0, 100, 100))
        assert mask.shape == shape
        assert not mask[100:].any()
    with pytest.raises(ValueError, match="holds no pixel"):
        fd.grabcut(rgb, (500, 0, 10, 10))


def test_superpixels_are_connected_and_their_edges_are_those_that_touch():
    graph = superpixels(lab_planes(data.coffee()[::3, ::3].copy()), 150)
    labels = graph.labels
    assert measure.label(labels + 1, connectivity=1).max() == len(graph.areas)
    sides = [(labels[1:], labels[:-1]), (labels[:, 1:], labels[:, :-1])]
    touching = {(min(p), max(p)) for a, b in sides for p in zip(a[a != b], b[a != b], strict=True)}
    assert set(map(tuple, graph.edges)) == touching


def test_superpixels_follow_edges_as_well_as_scikit_images():
    rgb = data.coffee()[::2, ::2].copy()
    lab = lab_planes(rgb)

    def scatter(labels):
        return sum(
            lab[:, labels == k].var(axis=1).sum() * np.mean(labels == k) for k in set(labels.flat)
        )

    assert scatter(superpixels(lab, 200).labels) < 1.1 * scatter(segmentation.slic(rgb, 200, 15))


@pytest.mark.parametrize("shape", [(1, 1), (1, 256), (256, 3), (40, 41), (256, 256)])
def test_noise_stays_within_the_bound_on_superpixels(rng, shape):
    lab = lab_planes(rng.integers(256, size=(*shape, 3), dtype=np.uint8))
    assert 1 <= len(superpixels(lab, 30).areas) <= most_superpixels(30)
