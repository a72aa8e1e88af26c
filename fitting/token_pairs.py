"""Whether aligning pairs of images on their tokens would improve `deep`.

    python fitting/token_pairs.py PASCAL ICOSEG BUTTERFLIES

Each image is matched with four partners, superpixel to superpixel, by an exact assignment. The
second look is fitted with and without what the partners say: their labels, and how well they match.
"""

import sys

import cosegmentation as fitting
import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import expit


def with_partners(groups, cases):
    extended, cases = [], iter(cases)
    for group in groups:
        own = [next(cases) for _ in group.photographs]
        tokens = [p.graph["tokens"].astype(np.float32) for p in group.photographs]
        labels = [expit(2 * case.smooth(case.inputs[:, 0])) for case in own]
        for place, case in enumerate(own):
            partners = [(place + step) % len(own) for step in (-2, -1, 1, 2)]
            said = np.mean([_said(tokens[place], tokens[p], labels[p]) for p in partners], axis=0)
            extended.append(case._replace(inputs=np.hstack([case.inputs, said])))
    return extended


def _said(tokens, partner, labels):
    similarity = tokens @ partner.T
    rows, columns = linear_sum_assignment(similarity, maximize=True)
    said = np.zeros((len(tokens), 3), np.float32)
    alike, label = similarity[rows, columns], labels[columns]
    said[rows] = np.column_stack([alike, label, alike * label])
    return said


def main(*roots):
    groups = fitting.read_groups(roots, fitting.MOST_IMAGES["deep"])
    cases = fitting.second_look_cases(fitting.described_by_tokens(groups), groups)
    fitting.fit_second_look("deep", groups, cases)
    fitting.fit_second_look("deep", groups, with_partners(groups, cases))


if __name__ == "__main__":
    main(*sys.argv[1:])
