"""Object finders that have not seen the groups that they are used on.

The shipped finder was fitted on the same groups as a cosegmenter's weights are, and would seem
better on them than it is. These two stand in for it, each from half of the groups and a third of
the training, so what is measured with them errs on the low side.
"""

import numpy as np
import object_finder
import object_pictures

from fgvc_dask.methods.object_finder import ObjectFinder

CHANCES = {"PASCAL": 4, "iCoseg": 2, "butterflies": 1}  # as for the shipped one


def held_out_finders(groups):
    """For each group, a finder fitted on the other half of them."""
    object_finder.EXAMPLES, object_finder.STEPS = 7000, 1700
    finders = [_fit(groups[1::2]), _fit(groups[::2])]
    return [finders[number % 2] for number in range(len(groups))]


def _fit(groups):
    photographs, chances = [], []
    for group in groups:
        found = object_pictures.read_group(group.images, group.masks)
        is_furniture = group.name in object_finder.FURNITURE
        photographs += found
        chances += [0.5 if is_furniture else CHANCES[group.source]] * len(found)
    examples = object_finder.examples(photographs, np.divide(chances, sum(chances)))
    return ObjectFinder(object_finder.fit(*examples).flattened())
