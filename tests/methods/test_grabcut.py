import numpy as np
import pytest

import fgvc_dask as fd
from fgvc_dask.methods.segmentation.scores import agreement

Y, X = np.indices((240, 400))
RED, BLUE = np.hypot(X - 110, Y - 120) < 60, np.hypot(X - 290, Y - 120) < 60


@pytest.fixture
def discs(rng):
    colours = np.select([RED[..., None], BLUE[..., None]], [(190, 60, 40), (40, 60, 190)], 110)
    return (colours + rng.normal(0, 10, colours.shape)).clip(0, 255).astype(np.uint8)


def test_a_rough_mask_is_added_to_and_taken_from(discs):
    rough = np.roll(RED, (12, -10), axis=(0, 1)) * np.uint8(255)
    assert agreement(fd.grabcut(discs, mask=rough), RED)[1] > 0.99


def test_thin_strokes_say_which_object_is_meant(discs):
    on_red, on_blue = ((Y == 120) & (abs(X - centre) < 40) for centre in (110, 290))
    box = (30, 40, 340, 160)
    assert agreement(fd.grabcut(discs, box), RED | BLUE)[1] > 0.99
    assert agreement(fd.grabcut(discs, foreground=on_red), RED)[1] > 0.99
    assert agreement(fd.grabcut(discs, foreground=on_blue, background=on_red), BLUE)[1] > 0.99
    assert agreement(fd.grabcut(discs, box, background=on_blue), RED)[1] > 0.99


def test_strokes_and_the_box_are_always_kept_to(rng):
    for _ in range(30):
        shape = tuple(rng.integers(1, 70, 2))
        strokes = rng.choice(3, shape, p=rng.dirichlet([3, 1, 1]))
        rgb = rng.integers(256, size=(*shape, 3), dtype=np.uint8)
        marks = {"foreground": strokes == 1, "background": strokes == 2}
        mask = fd.grabcut(rgb, (0, 0, 40, 99), mask=rng.random(shape) < rng.random(), **marks)
        assert mask[strokes == 1].all()
        assert not mask[strokes == 2].any()
        np.testing.assert_array_equal(mask[:, 40:], strokes[:, 40:] == 1)


@pytest.mark.parametrize(
    ("marks", "cause"),
    [
        ({}, "nothing marks the object"),
        ({"mask": RED.T}, r"shape \(240, 400\), not \(400, 240\)"),
        ({"foreground": RED, "background": RED}, "the same pixel"),
    ],
)
def test_marks_that_make_no_sense_are_refused(discs, marks, cause):
    with pytest.raises(ValueError, match=cause):
        fd.grabcut(discs, **marks)
