"""Each stage beside its peers, on one thread. A benchmark is a function that yields rows."""

import warnings
from functools import cache

import cv2
import numpy as np
import vlfeat
from PIL import Image
from scipy.special import logsumexp
from skimage import data, feature, segmentation
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.mixture import GaussianMixture
from timing import Row, compare, timed

import fgvc_dask as fd
from fgvc_dask.methods import linear
from fgvc_dask.methods.encoders import FisherEncoder, sample_size
from fgvc_dask.methods.learners import LEARNERS, choose_penalty
from fgvc_dask.methods.moments import Moments
from fgvc_dask.methods.projections import pca
from fgvc_dask.methods.segmentation.scores import agreement
from fgvc_dask.methods.segmentation.superpixels import lab_planes, superpixels

SIZES = {"96 × 72": (96, 72), "500 × 375": (500, 375), "12 megapixels": (4000, 3000)}


def photograph(size):
    return cv2.resize(data.stereo_motorcycle()[0], SIZES[size], interpolation=cv2.INTER_CUBIC)


@cache
def descriptors():
    """Real descriptors in 64 dimensions, in random order."""
    photographs = data.astronaut(), data.chelsea(), data.coffee(), data.rocket()
    x = np.concatenate([fd.dense_sift(rgb, 2)[0] for rgb in photographs]).astype(np.float32)
    return np.random.default_rng(0).permutation(PCA(64).fit(x[::10]).transform(x))


def sift(_):
    settings = [(size, 4, 4) for size in SIZES] + [
        ("500 × 375", *s) for s in ((3, 6), (2, 4), (4, 5), (5, 8))
    ]
    for size, step, bin_size in settings:
        yield _sift(photograph(size), f"{size}, step {step}, bin {bin_size}", step, bin_size)


def _sift(rgb, case, step, bin_size):
    found, xy = fd.dense_sift(rgb, step, bin_size)
    peers = {"VLFeat": lambda: vlfeat.dense_sift(rgb, step, bin_size)}
    if step == bin_size and len(xy) < 100_000:
        points = [cv2.KeyPoint(x, y, bin_size / 1.5, 0) for x, y in xy.tolist()]
        peers["OpenCV"] = lambda: [cv2.SIFT_create().compute(p, points) for p in cv2.split(rgb)]
    row = compare("dense SIFT", case, lambda: fd.dense_sift(rgb, step, bin_size), peers)
    ours, theirs = found[::7].astype(float), np.hstack([p[::7] for p in peers["VLFeat"]()[0]])
    lengths = np.linalg.norm(ours, axis=1) * np.linalg.norm(theirs, axis=1) + 1e-9
    row.note = f"median cosine {np.median((ours * theirs).sum(axis=1) / lengths):.4f}"
    return row


def fisher(_):
    for components in (32, 256):
        encoder = FisherEncoder.fit(descriptors()[:30_000], components, np.random.default_rng(0))
        for count in (300, 11_000):
            yield _fisher(encoder, descriptors()[-count:])


def _fisher(encoder, x):
    arrays = [np.float32(a) for a in (encoder.weights, encoder.means, encoder.variances)]
    gmm = GaussianMixture(len(arrays[0]), covariance_type="diag")
    gmm.weights_, gmm.means_, gmm.covariances_ = arrays
    gmm.precisions_cholesky_ = arrays[2] ** -0.5
    peers = {
        "scikit-image": lambda: feature.fisher_vector(x, gmm, improved=True),
        "VLFeat": lambda: vlfeat.fisher_vector(x, *arrays),
    }
    case = f"{len(x):,} descriptors, {len(arrays[0])} Gaussians"
    return compare("Fisher vector", case, lambda: encoder.encode(x), peers)


def limits(_):
    """The two hottest kernels, beside as many operations at a large matrix product's rate."""
    rng, square = np.random.default_rng(0), np.ones((1500, 1500), np.float32)
    per_operation = min(timed(lambda: square @ square) for _ in range(5)) / (2 * 1500**3)
    x, points = fd.dense_sift(photograph("500 × 375"))[0], descriptors()[:11_000]
    projection, encoder = (
        pca(Moments.of(x, np.zeros(len(x), int), 1), 64),
        FisherEncoder.fit(points, 256, rng),
    )
    for name, run, operations in (
        ("projection", lambda: projection.scores(x), 2 * x.size * 64),
        ("Fisher vector", lambda: encoder.encode(points), 4 * points.size * 256),
    ):
        row = compare(name, "11,000 descriptors", run, {})
        row.note = f"{operations * per_operation / row.ours:.0%} of the core's arithmetic limit"
        yield row


def mixtures(_):
    for components in (32, 256):
        yield _mixture(descriptors()[: min(sample_size(components), 50_000)], components)


def _mixture(x, components):
    """The peers get the fewest iterations, from a doubling series, that reach our likelihood."""

    def likelihood(mixture):
        return logsumexp(mixture.log_densities(x), axis=1).mean()

    def scikit_learn(iterations):
        gmm = GaussianMixture(
            components,
            covariance_type="diag",
            init_params="k-means++",
            reg_covar=1e-3 * x.var(axis=0).mean(),
            max_iter=iterations,
            random_state=0,
        ).fit(x)
        return gmm.weights_, gmm.means_, gmm.covariances_

    fitted, rng = [], np.random.default_rng(0)
    ours = timed(lambda: fitted.append(FisherEncoder.fit(x, components, rng)))
    target, peers, notes = likelihood(fitted[0]), {}, []
    for name, fit in {
        "scikit-learn": scikit_learn,
        "VLFeat": lambda n: vlfeat.mixture(x, components, n),
    }.items():
        for iterations in (10, 20, 40):
            with warnings.catch_warnings(action="ignore"):
                peers[name] = timed(lambda f=fit, n=iterations: fitted.append(FisherEncoder(*f(n))))
            if likelihood(fitted[-1]) > target - 0.1 or peers[name] > 10 * ours:
                break
        notes.append(f"{likelihood(fitted[-1]):.1f}")
    note = f"log-likelihood {target:.1f}; peers {', '.join(notes)}"
    return Row("mixture", f"{len(x):,} descriptors, {components} Gaussians", ours, peers, note)


def cca(_):
    """scikit-learn's own CCA iterates for hours. Its discriminant analysis finds the same axes."""
    x = np.resize(fd.dense_sift(data.astronaut(), 1)[0], (1_000_000, 384))
    y = np.arange(len(x)) * 200 // len(x)
    floats = x.astype(np.float32)
    peers = {
        "scikit-learn": lambda: LinearDiscriminantAnalysis("eigen", n_components=64).fit(floats, y),
    }
    yield compare("CCA", "a million descriptors, 200 classes", lambda: fd.CCA(64).fit(x, y), peers)


def regression(case, x, y, held):
    """For the vectors of a store that `whole_jobs` trained."""
    taught, accuracy = ~held, {}

    def ours():
        solver = LEARNERS["logistic"].solver(linear.Examples(x, y, np.ones(len(y)), y.max() + 1))
        path = LEARNERS["logistic"].penalties
        _, [scores] = choose_penalty(solver, [np.flatnonzero(held)], y, held, path)
        accuracy["ours"] = np.mean(scores.argmax(axis=1) == y[held])

    def theirs():
        model = LogisticRegression(warm_start=True, max_iter=500)
        accuracy["theirs"] = max(
            model.set_params(alpha=penalty).fit(x[taught], y[taught]).score(x[held], y[held])
            for penalty in LEARNERS["logistic"].penalties
        )

    row = compare("logistic regression", case, ours, {"scikit-learn": theirs})
    row.note = "accuracy {ours:.1%}; peer {theirs:.1%}".format(**accuracy)
    return row


def opencv_grabcut(rgb, box):
    cv2.setRNGSeed(0)
    mask = np.zeros(rgb.shape[:2], np.uint8)
    cv2.grabCut(rgb, mask, box, np.zeros((1, 65)), np.zeros((1, 65)), 5, cv2.GC_INIT_WITH_RECT)
    return mask % 2 == 1


def grabcut(places):
    """Boxes are the true masks', grown by a twentieth of the image."""
    groups = sorted((places.icoseg / "images").iterdir())[1::2]
    paths = [path for group in groups for path in sorted(group.iterdir())[:2]]
    fd.grabcut(photograph("500 × 375"), (50, 50, 400, 300))  # compile
    for case, size, chosen in (
        ("96 × 72", SIZES["96 × 72"], paths),
        ("iCoseg", None, paths),
        ("12 megapixels", SIZES["12 megapixels"], paths[:1]),
    ):
        seconds, overlaps = np.mean([_grabcut(places, path, size) for path in chosen], axis=0)
        note = "J {:.1%}; peer {:.1%}".format(*overlaps)
        yield Row(
            "GrabCut", f"{case}, mean of {len(chosen)}", seconds[0], {"OpenCV": seconds[1]}, note
        )


def _grabcut(places, path, size):
    truth = places.icoseg / "ground_truth" / path.parent.name / f"{path.stem}.png"
    rgb, truth = Image.open(path).convert("RGB"), Image.open(truth).convert("1")
    rgb, truth = (np.asarray(image.resize(size or image.size)) for image in (rgb, truth))
    (ys, xs), sides = np.nonzero(truth), np.array(truth.shape[::-1])
    start = np.maximum((xs.min(), ys.min()) - sides // 20, 1)
    end = np.minimum((xs.max(), ys.max()) + sides // 20, sides - 1)
    box, masks = (*start.tolist(), *(end - start).tolist()), []
    seconds = [
        timed(lambda c=cut: masks.append(c(rgb, box))) for cut in (fd.grabcut, opencv_grabcut)
    ]
    return seconds, [agreement(mask, truth)[1] for mask in masks]


def superpixel_graph(_):
    """The peer makes only the labels: its graph is many times slower again."""
    for size in list(SIZES)[:2]:
        rgb = photograph(size)
        peers = {"scikit-image": lambda rgb=rgb: segmentation.slic(rgb, 400, 15, max_num_iter=5)}
        yield compare(
            "superpixel graph", size, lambda rgb=rgb: superpixels(lab_planes(rgb), 400), peers
        )


def deep(_):
    import torch
    from transformers import AutoModel

    from fgvc_dask.recipes.pretrained import Pretrained

    torch.set_num_threads(1)
    name = "facebook/dinov2-small"
    plain = AutoModel.from_pretrained(name)
    batch = np.stack([cv2.resize(photograph("500 × 375"), (224, 224))] * 8)

    @torch.inference_mode()
    def theirs():
        return plain(torch.from_numpy(batch).permute(0, 3, 1, 2) / 255).last_hidden_state.numpy()

    for precision in ("float32", "int8"):
        network = Pretrained(model=name, precision=precision).pinned().load()
        yield compare(
            f"deep features, {precision}",
            "8 images",
            lambda network=network: list(map(network.tokens, batch)),
            {"transformers": theirs},
            seconds=6,
        )
