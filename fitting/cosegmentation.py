"""Fit a cosegmenter's weights, and score each step on the groups that its fit has not seen.

    python fitting/cosegmentation.py default|deep PASCAL ICOSEG BUTTERFLIES

It needs torch, and replaces the recipe's file in fgvc_dask/models/cosegmentation/fitted/. Each data
set holds `images/<group>/`, and masks in `ground_truth` or `truth`. Only iCoseg's tuning half is
read. Groups are dealt into three folds, and each step learns from the held-out results of the last.
"""

import re
import sys
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from held_out_finders import held_out_finders
from perceptrons import FOLDS, Case, fit_by_folds
from PIL import Image
from scipy.special import expit
from scipy.stats import spearmanr

from fgvc_dask.methods import views
from fgvc_dask.methods.encoders import FisherEncoder
from fgvc_dask.methods.segmentation import lessons, signatures
from fgvc_dask.methods.segmentation.diffusion import gaussian_kernel
from fgvc_dask.methods.segmentation.noise import Screen
from fgvc_dask.methods.segmentation.perceptron import Perceptron
from fgvc_dask.methods.segmentation.quality import quality_signs
from fgvc_dask.methods.segmentation.refine import refine
from fgvc_dask.methods.segmentation.regions import Regions, smoother
from fgvc_dask.methods.segmentation.scores import agreement, boundary_iou
from fgvc_dask.methods.segmentation.second_look import second_look_inputs
from fgvc_dask.models.cosegmentation.by_group import ByColour, ByTokens
from fgvc_dask.models.cosegmentation.method import Marked, as_regions
from fgvc_dask.models.cosegmentation.weights import Weights
from fgvc_dask.recipes import cosegmentation

FITTED = Path(__file__).parent.parent / "fgvc_dask/models/cosegmentation/fitted"
SETS = ("PASCAL", "iCoseg", "butterflies")
SET_WEIGHTS = dict(zip(SETS, (4, 2, 1.5), strict=True))  # of a group
MOST_IMAGES = {"default": (60, 20, 20), "deep": (60, 12, 8)}  # of a group, in each set
SUBJECTS = "bear|panda|dog|stonehenge|taj|airshow|aero|kite|gymnast|skating|players|kendo|person"
SECOND_LOOK = {  # colours say less than tokens, and a long fit on them learns its groups by heart
    "default": {"steps": 300, "jitter": 0.2, "overlap": 3},
    "deep": {"steps": 600, "jitter": 0.1, "overlap": 5},
}
EXAMPLES = 3
GOOD_IMAGES_LOST = 0.015  # the most that the noise screen may reject, in any set


@dataclass
class Photograph:
    rgb: np.ndarray
    truth: np.ndarray
    graph: dict = field(init=False)
    regions: Regions = field(init=False)
    wanted: np.ndarray = field(init=False)  # the object's share of each superpixel
    log_odds: np.ndarray = field(init=False)  # of the latest step, which has not seen its group


@dataclass
class Group:
    source: str
    images: Path
    masks: Path
    fold: int
    photographs: list[Photograph]

    @property
    def name(self):
        return self.images.name

    @property
    def weight(self):
        """Of each photograph."""
        return SET_WEIGHTS[self.source] / len(self.photographs) ** 0.7

    @property
    def subject(self):
        """Groups of one subject are no strays to each other."""
        found = re.search(SUBJECTS, self.name.lower())
        return found[0] if found else self.source if self.source == "butterflies" else self.name


def read_groups(roots, most_images):
    groups = []
    for source, root, most in zip(SETS, map(Path, roots), most_images, strict=True):
        masks = next(root.glob("*truth"))
        for folder in sorted((root / "images").iterdir())[:: 2 if source == "iCoseg" else 1]:
            paths = sorted(folder.iterdir())[:most]
            photographs = [read_photograph(path, masks / folder.name) for path in paths]
            fold = (len(groups) + len(groups) // FOLDS) % FOLDS
            groups.append(Group(source, folder, masks / folder.name, fold, photographs))
    return groups


def read_photograph(path, masks):
    rgb = views.shrink(np.array(Image.open(path).convert("RGB")), 512)
    truth = np.array(Image.open(next(masks.glob(f"{path.stem}.*"))).convert("L"))
    return Photograph(rgb, views.resize(truth, *rgb.shape[1::-1]) > truth.max() / 2)


def each(groups):
    return [(group, photograph) for group in groups for photograph in group.photographs]


def show(title, groups_and_values):
    """Average over each group, and then over each set's groups."""
    by_set = defaultdict(lambda: defaultdict(list))
    for group, value in groups_and_values:
        by_set[group.source][group.name].append(value)
    means = {s: np.mean([np.mean(v) for v in values.values()]) for s, values in by_set.items()}
    print(f"{title}:", ", ".join(f"{s} {100 * mean:.1f}" for s, mean in means.items()), flush=True)


def named(part, record):
    return {f"{part}_{name}": np.asarray(array, np.float32) for name, array in vars(record).items()}


def superpixel_overlap(log_odds, wanted, areas):
    found = (log_odds > 0) * areas
    both = found @ wanted
    return both / (found.sum() + areas @ wanted - both + 1e-9)


def fit_shapes(groups):
    """The codebook for the signatures' Fisher vectors, which sees no mask."""
    rng = np.random.default_rng(0)
    images = [views.shrink(p.rgb, 256) for _, p in each(groups)[::6]]
    drawn = [rng.permutation(signatures.shape_descriptors(rgb)[0])[:100] for rgb in images]
    descriptors = np.concatenate(drawn)
    axes = np.linalg.eigh(np.cov(descriptors.T))[1][:, -32:].astype(np.float32)
    encoder = FisherEncoder.fit(descriptors @ axes, signatures.PLAIN_LENGTH // 64, rng)
    mixture = {name: getattr(encoder, name) for name in ("weights", "means", "variances")}
    return {f"shapes_{name}": array for name, array in (mixture | {"axes": axes}).items()}


def describe_all(method, groups):
    for _, photograph in each(groups):
        photograph.graph = method.graph_of(photograph.rgb)
        photograph.regions = as_regions(photograph.graph)
        photograph.wanted = Marked.of(photograph.graph, photograph.truth).wanted


def noise_cases(groups):
    """Samples of each group, filled up to a fifth with images of other subjects, or clean."""
    rng, cases = np.random.default_rng(0), []
    for group in groups:
        own = np.array([p.graph["signature"] for p in group.photographs])
        others = [g for g in groups if g.subject != group.subject and g.fold == group.fold]
        for stray_share in (0, 0.1, *[0.25] * 6):
            members = rng.permutation(own)[: rng.choice([8, 16, 24, 38])]
            sources = rng.choice(len(others), round(stray_share * len(members)))
            strays = [rng.choice(others[s].photographs).graph["signature"] for s in sources]
            sample = np.array([*members, *strays])
            belongs = np.float32(np.arange(len(sample)) < len(members))
            shares = np.full_like(belongs, 1 / len(sample))
            signs = Screen.fit(sample).signs(sample)
            cases.append((group, Case(group.fold, 1, signs, belongs, shares)))
    return cases


def fit_noise(groups):
    cases = noise_cases(groups)
    fitted = fit_by_folds([case for _, case in cases], units=4, rate=0.03, jitter=0.1)
    scored = [(g, c.targets > 0, fitted.held_out[c.fold](c.inputs)) for g, c in cases]
    good = [np.concatenate([z[own] for g, own, z in scored if g.source == s]) for s in SETS]
    threshold = min(np.quantile(scores, GOOD_IMAGES_LOST) for scores in good)
    show("strays found", [(g, z < threshold) for g, own, zs in scored for z in zs[~own]])
    show("good images lost", [(g, z < threshold) for g, own, zs in scored for z in zs[own]])
    weights = fitted.final.weights.copy()
    weights[-1, 0] -= threshold
    return Perceptron(weights, fitted.final.mixing)


def second_look_cases(method, groups):
    cases = []
    for group in groups:
        sample = group.photographs[: method.recipe.group.sample]
        model = method.fit_unaided([photograph.graph for photograph in sample])
        for p in group.photographs:
            first = method.first_look(p.regions, p.graph, model)
            inputs = second_look_inputs(p.regions, first)
            cases.append(
                Case(group.fold, group.weight, inputs, p.wanted, p.regions.areas, first.smooth)
            )
    return cases


def fit_second_look(name, groups, cases):
    fitted = fit_by_folds(cases, units=16, rate=0.02, start=1, **SECOND_LOOK[name])
    before, after = [], []
    for (group, p), case in zip(each(groups), cases, strict=True):
        p.log_odds = case.smooth(fitted.held_out[case.fold](case.inputs))
        first = case.smooth(case.inputs[:, 0])
        before.append((group, superpixel_overlap(first, p.wanted, case.shares)))
        after.append((group, superpixel_overlap(p.log_odds, p.wanted, case.shares)))
    show("J of superpixels at the first look", before)
    show("J of superpixels at the second look", after)
    return fitted.final


def another_object(method, photographs, rng, *, is_part):
    """What a user might mean instead: all that looks like one spot, on the object or off it."""
    sides = [p.wanted if is_part else 1 - p.wanted for p in photographs]
    spot = method.looks(photographs[0].graph)[np.argmax(sides[0] + rng.random(len(sides[0])) / 4)]
    likeness = [
        side * smoother(p.regions, 0.1)(gaussian_kernel(method.looks(p.graph), spot[None])[:, 0])
        for p, side in zip(photographs, sides, strict=True)
    ]
    share = np.mean(np.concatenate(sides)) * (0.35 if is_part else 0.1)
    level = np.quantile(np.concatenate(likeness), 1 - share)
    return [np.float32(values > level) for values in likeness]


def lesson_cases(method, groups):
    """By kind of object: each case, with its group and its photograph, which is no example."""
    rng, cases = np.random.default_rng(0), defaultdict(list)
    for group in groups:
        for kind, count, most in (
            ("object", EXAMPLES, 60),
            ("object, from other numbers of examples", 1, 8),
            ("object, from other numbers of examples", 6, 16),
            ("part", EXAMPLES, 8),
            ("less striking thing", EXAMPLES, 8),
        ):
            drawn = [group.photographs[i] for i in rng.permutation(len(group.photographs))[:most]]
            wanted = [p.wanted for p in drawn]
            if not kind.startswith("object"):
                wanted = another_object(method, drawn, rng, is_part=kind == "part")
            examples = [
                lessons.Example(method.looks(p.graph), p.regions.areas, p.log_odds, mask)
                for p, mask in zip(drawn, wanted, strict=True)
            ]
            lesson = lessons.Lesson.fit(examples[:count])
            weight = group.weight if kind.startswith("object") else group.weight / 3
            for p, unseen in zip(drawn[count:], examples[count:], strict=True):
                inputs = lesson.inputs(p.regions, unseen.looks, p.log_odds)
                smooth = smoother(p.regions, lessons.NEAR)
                case = Case(group.fold, weight, inputs, unseen.wanted, unseen.areas, smooth)
                cases[kind] += [(group, p, case)] * bool(unseen.wanted.any())
    return cases


def fit_lesson(cases):
    every = [case for found in cases.values() for *_, case in found]
    fitted = fit_by_folds(every, units=16, steps=400, rate=0.04, jitter=0.05, overlap=3, start=1)
    for kind, found in cases.items():
        unaided, taught = [], []
        for group, p, case in found:
            log_odds = case.smooth(fitted.held_out[case.fold](case.inputs))
            unaided.append((group, superpixel_overlap(p.log_odds, case.targets, case.shares)))
            taught.append((group, superpixel_overlap(log_odds, case.targets, case.shares)))
        show(f"J of superpixels unaided, for the {kind}", unaided)
        show(f"J of superpixels taught, for the {kind}", taught)
    return fitted.final


def quality_cases(method, groups):
    cases, overlaps, boundaries = [], [], []
    for group, p in each(groups):
        soft = expit(p.log_odds).astype(np.float32)[p.regions.labels]
        mask = refine(p.rgb, soft, smoothness=method.recipe.cut.smoothness)
        overlap = agreement(mask, p.truth)[1]
        overlaps.append((group, overlap))
        boundaries.append((group, boundary_iou(mask, p.truth)))
        signs = quality_signs(p.rgb, p.regions, p.graph["objectness"], soft, mask)
        if signs is not None:
            cases.append((group, signs, overlap))
    show("J of masks", overlaps)
    show("boundary IoU of masks", boundaries)
    return cases


def fit_quality(found):
    cases = []
    for fold in range(FOLDS):
        signs, overlaps = zip(*[(s, j) for g, s, j in found if g.fold == fold], strict=True)
        shares = np.full(len(signs), 1 / len(signs), np.float32)
        cases.append(Case(fold, 1, np.array(signs), np.float32(overlaps), shares))
    fitted = fit_by_folds(cases, units=4, steps=150, batch=4, rate=0.02, jitter=0.05)
    for sources in (*([source] for source in SETS), SETS):
        chosen = [(g.fold, s[None], j) for g, s, j in found if g.source in sources]
        pairs = [(expit(fitted.held_out[fold](signs)[0]), j) for fold, signs, j in chosen]
        print(f"quality's rank correlation, {', '.join(sources)}: {spearmanr(pairs)[0]:.2f}")
    return fitted.final


def described_by_colour(groups):
    recipe, shapes = cosegmentation.load("default"), fit_shapes(groups)
    for group, finder in zip(groups, held_out_finders(groups), strict=True):
        describe_all(ByColour(recipe, Weights(shapes | named("finder", finder))), [group])
    return ByColour(recipe, Weights(shapes))


def described_by_tokens(groups):
    recipe = cosegmentation.load("deep").with_network(lambda network: network.pinned())
    method = ByTokens(recipe, Weights({}))
    describe_all(method, groups)
    return method


RECIPES = {
    "default": (described_by_colour, "colour.npz"),
    "deep": (described_by_tokens, "tokens.npz"),
}


def main(name, *roots):
    groups = read_groups(roots, MOST_IMAGES[name])
    described, file = RECIPES[name]
    method = described(groups)
    arrays = method.weights.arrays | named("noise", fit_noise(groups))
    cases = second_look_cases(method, groups)
    arrays |= named("second_look", fit_second_look(name, groups, cases))
    arrays |= named("lesson", fit_lesson(lesson_cases(method, groups)))
    arrays |= named("quality", fit_quality(quality_cases(method, groups)))
    np.savez(FITTED / file, **arrays)


if __name__ == "__main__":
    main(*sys.argv[1:])
