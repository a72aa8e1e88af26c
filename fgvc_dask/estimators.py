"""The pipeline's projections and encoders, as scikit-learn transformers.

``X`` is a sequence of images, each an array (n, D) of its descriptors, with a label in ``y`` for
each image. A plain matrix is taken as images of one descriptor each.
"""

import functools
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, check_consistent_length, check_random_state, check_scalar
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from fgvc_dask.methods import projections
from fgvc_dask.methods.encoders import FisherEncoder, WordEncoder, sample_size
from fgvc_dask.methods.moments import Moments

Rows = np.ndarray | list[np.ndarray]  #: a matrix, or one for each image


class _OnDescriptors(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    def _stack(self, X: Any, *, fitting: bool) -> tuple[np.ndarray, np.ndarray | None]:
        """All the descriptors, and how many each image has, unless ``X`` is a plain matrix."""
        if not fitting:
            check_is_fitted(self)
        if not _are_images(X):
            return validate_data(self, X, reset=fitting), None
        sizes = np.array([0 if _is_empty(image) else len(image) for image in X])
        described = [image for image in X if not _is_empty(image)]
        none = np.empty((0, getattr(self, "n_features_in_", 1)), np.float32)
        stacked = np.concatenate(described or [none])
        return validate_data(self, stacked, reset=fitting, ensure_min_samples=int(fitting)), sizes

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


class _Projection(_OnDescriptors):
    """Gives a matrix for each image, and no data frame holds those, whatever `set_output` says."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)  # which wraps these methods, to make data frames
        for name in ("transform", "fit_transform"):
            if name in vars(cls):
                setattr(cls, name, _unwrapped_for_images(vars(cls)[name]))


def _unwrapped_for_images(wrapped: Any) -> Callable:
    @functools.wraps(wrapped)
    def method(self: Any, X: Any, *more: Any, **options: Any) -> Any:
        chosen = wrapped.__wrapped__ if _are_images(X) else wrapped
        return chosen(self, X, *more, **options)

    return method


class CCA(_Projection):
    """Project descriptors on the directions that correlate most with their images' classes.

    Args:
        n_components: by default one fewer than the classes. Any beyond those are whitened
            principal directions of what is left.
        alpha: added to the covariance's diagonal, as a share of the mean variance.

    Attributes:
        classes_, mean_ (D,), components_ (n_components, D), correlations_ (n_components,).
    """

    def __init__(self, n_components: int | None = None, *, alpha: float = 0.1) -> None:
        self.n_components = n_components
        self.alpha = alpha

    def fit(self, X: Any, y: Any) -> Self:
        if y is None:
            raise ValueError("CCA requires y to be passed, but the target y is None")
        x, sizes = self._stack(X, fitting=True)
        y = _as_labels(y)
        self.classes_ = np.unique(y)
        if len(self.classes_) < 2:
            raise ValueError("CCA needs two classes or more, and y has 1 class.")
        dimensions = self.n_components
        if dimensions is None:
            dimensions = min(len(self.classes_) - 1, x.shape[1])
        check_scalar(dimensions, "n_components", Integral, min_val=1, max_val=x.shape[1])
        check_scalar(self.alpha, "alpha", Real, min_val=0)
        moments = Moments.of(x, self._labels(y, x, sizes), len(self.classes_))
        self._projection = fitted = projections.cca(moments, dimensions, self.alpha)
        self.mean_, self.components_ = fitted.mean, fitted.axes.T
        self.correlations_, self._n_features_out = fitted.correlations, dimensions
        return self

    def transform(self, X: Any, y: Any = None) -> Rows:
        """The descriptors' canonical scores, in the form that ``X`` has. ``y`` is not used."""
        x, sizes = self._stack(X, fitting=False)
        return _unstack(self._projection.scores(x), sizes)

    def fit_transform(self, X: Any, y: Any = None) -> Rows:
        return self.fit(X, y).transform(X)

    def _labels(self, y: Any, x: np.ndarray, sizes: np.ndarray | None) -> np.ndarray:
        """Each descriptor's class number."""
        check_consistent_length(x if sizes is None else sizes, y)
        if not np.isin(y, self.classes_).all():
            raise ValueError("y has a class that the estimator was not fitted on.")
        return np.repeat(np.searchsorted(self.classes_, y), 1 if sizes is None else sizes)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


class PCCA(CCA):
    """Probabilistic CCA: a Gaussian belief about what a descriptor and its class share.

    Args:
        n_components, alpha: as for `CCA`.
        beta: between 0 and 1, the class's weight in that belief.
        use_labels: have `fit_transform` return ``E(z|x,y)``, as the paper does for training
            images. `transform` never sees a label.
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        alpha: float = 0.1,
        beta: float = 0.01,
        use_labels: bool = False,
    ) -> None:
        super().__init__(n_components, alpha=alpha)
        self.beta = beta
        self.use_labels = use_labels

    def fit(self, X: Any, y: Any) -> Self:
        check_scalar(self.beta, "beta", Real, min_val=0, max_val=1, include_boundaries="neither")
        super().fit(X, y)
        self._posterior = projections.Posterior(self._projection, self.beta)
        return self

    def transform(self, X: Any, y: Any = None) -> Rows:
        """``E(z|x)``. ``y`` is not used."""
        return self.posterior(X)[0]

    def fit_transform(self, X: Any, y: Any = None) -> Rows:
        return self.fit(X, y).posterior(X, y if self.use_labels else None)[0]

    def posterior(self, X: Any, y: Any = None) -> tuple[Rows, np.ndarray]:
        """The means of ``z``, and its variance on each axis: given ``X``, or given both."""
        x, sizes = self._stack(X, fitting=False)
        u, belief = self._projection.scores(x), self._posterior
        if y is None:
            return _unstack(belief.mean_given_x(u), sizes), belief.variance_given_x
        means = belief.mean_given_xy(u, self._labels(_as_labels(y), x, sizes))
        return _unstack(means, sizes), belief.variance_given_xy


class _Encoder(_OnDescriptors):
    _kind: ClassVar[type[FisherEncoder | WordEncoder]]
    n_components: int
    random_state: Any

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the codebook from a bounded sample of the descriptors."""
        check_scalar(self.n_components, "n_components", Integral, min_val=1)
        x, _ = self._stack(X, fitting=True)
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31))
        sample = x[rng.permutation(len(x))[: sample_size(self.n_components)]].astype(np.float32)
        self._encoder = self._kind.fit(sample, self.n_components, rng)
        for name, values in vars(self._encoder).items():
            setattr(self, f"{name}_", values)
        self._n_features_out = len(self._encoder.encode(sample[:1]))
        return self

    def transform(self, X: Any) -> np.ndarray:
        """A float32 vector of unit length for each image; zeros for one with no descriptors."""
        x, sizes = self._stack(X, fitting=False)
        images = x[:, None] if sizes is None else _unstack(x, sizes)
        return np.array([self._encoder.encode(image) for image in images])


class FisherVector(_Encoder):
    """Encode each image as an improved Fisher vector, of ``2 * n_components * D`` values.

    Attributes:
        weights_ (K,), means_ (K, D), variances_ (K, D): the mixture of Gaussians.
    """

    _kind = FisherEncoder

    def __init__(self, n_components: int = 32, *, random_state: Any = 0) -> None:
        self.n_components = n_components
        self.random_state = random_state


class BagOfWords(_Encoder):
    """Encode each image by the square roots of its shares of ``n_components`` visual words.

    Attributes:
        means_ (K, D): the words.
    """

    _kind = WordEncoder

    def __init__(self, n_components: int = 256, *, random_state: Any = 0) -> None:
        self.n_components = n_components
        self.random_state = random_state


def _are_images(X: Any) -> bool:
    """Whether ``X`` has a matrix for each image, as a list, a pandas Series or an array may."""
    if isinstance(X, list | tuple) or getattr(X, "ndim", 0) == 1:
        first = next((image for image in X if not _is_empty(image)), None)
        return len(X) > 0 and (first is None or np.ndim(first) == 2)
    return isinstance(X, np.ndarray) and X.ndim == 3


def _is_empty(image: Any) -> bool:
    """OpenCV gives None for an image in which it finds nothing to describe."""
    return image is None or np.size(image) == 0


def _as_labels(y: Any) -> np.ndarray:
    """From labels, or from their one-hot rows."""
    y = np.asarray(y)
    check_classification_targets(y)
    return y.argmax(axis=1) if y.ndim == 2 and y.shape[1] > 1 else column_or_1d(y, warn=True)


def _unstack(rows: np.ndarray, sizes: np.ndarray | None) -> Rows:
    return rows if sizes is None else np.split(rows, np.cumsum(sizes)[:-1])
