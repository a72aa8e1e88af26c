"""Fitting a `Perceptron` with torch, and validating it by whole groups."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional

from fgvc_dask.methods.segmentation.perceptron import Perceptron

FOLDS = 3


class Case(NamedTuple):
    """Rows that are judged together, such as one image's superpixels."""

    fold: int
    weight: float  # how often it is drawn
    inputs: np.ndarray  # (n, k)
    targets: np.ndarray  # (n,) from 0 to 1
    shares: np.ndarray  # (n,) how much each row counts
    smooth: Callable | None = None  # a symmetric linear map of the outputs


class Fitted(NamedTuple):
    final: Perceptron
    held_out: list[Perceptron]  # for each fold, one that has not seen it


class _Smoothed(torch.autograd.Function):
    @staticmethod
    def forward(context, values, smooth):
        context.smooth = smooth
        return torch.from_numpy(smooth(values.numpy())).float()

    @staticmethod
    def backward(context, gradient):
        return torch.from_numpy(context.smooth(gradient.numpy())).float(), None


def fit_by_folds(cases, **settings):
    held_out = [
        fit([case for case in cases if case.fold != fold], **settings) for fold in range(FOLDS)
    ]
    return Fitted(fit(cases, **settings), held_out)


def fit(cases, *, units, steps=300, batch=8, rate=0.01, jitter=0.1, overlap=0.0, start=0.0):
    """Minimise the cross-entropy, less `overlap` times each case's soft J.

    The linear part starts as `start` times the first input. `jitter` shifts each case's inputs at
    random, so that the weights lean on no level that sets one group apart.
    """
    rng, generator = np.random.default_rng(0), torch.Generator().manual_seed(0)
    rows = np.concatenate([case.inputs[::5] for case in cases])
    mean, spread = torch.from_numpy(rows.mean(axis=0)), torch.from_numpy(rows.std(axis=0) + 0.01)
    weights = torch.randn(len(mean), 1 + units, generator=generator) / len(mean) ** 0.5
    biases, mixing = torch.zeros(1 + units), torch.zeros(units)
    weights[:, 0] = 0
    weights[0, 0], biases[0] = start * spread[0], start * mean[0]
    parameters = [parameter.requires_grad_() for parameter in (weights, biases, mixing)]

    def perceptron():
        unscaled = weights / spread[:, None]
        return Perceptron(torch.vstack([unscaled, biases - mean @ unscaled]), mixing)

    optimiser = torch.optim.Adam(parameters, rate)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, steps, pct_start=0.1)
    chances = np.array([case.weight for case in cases])
    for drawn in rng.choice(len(cases), (steps, batch), p=chances / chances.sum()):
        shifts = jitter * spread * torch.randn(batch, len(mean), generator=generator)
        inputs = [torch.from_numpy(cases[i].inputs) + s for i, s in zip(drawn, shifts, strict=True)]
        outputs = perceptron()(torch.cat(inputs)).split([len(part) for part in inputs])
        losses = [_loss(cases[i], z, overlap) for i, z in zip(drawn, outputs, strict=True)]
        optimiser.zero_grad()
        sum(losses).backward()
        optimiser.step()
        schedule.step()
    return Perceptron(*(array.detach().numpy() for array in vars(perceptron()).values()))


def _loss(case, log_odds, overlap):
    if case.smooth:
        log_odds = _Smoothed.apply(log_odds, case.smooth)
    targets, shares = torch.from_numpy(case.targets), torch.from_numpy(case.shares)
    loss = functional.binary_cross_entropy_with_logits(log_odds, targets, shares, reduction="sum")
    if not overlap:
        return loss
    found = log_odds.sigmoid() * shares
    both = found @ targets
    return loss - overlap * both / (found.sum() + shares @ targets - both + 1e-4)
