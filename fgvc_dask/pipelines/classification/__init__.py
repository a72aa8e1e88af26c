"""Classification: descriptor → projection → encoder → classifier, for each channel, then fusion.

`train` and `update` call the stages in their order: foreground, description (a sample), codebooks,
description (every vector), splits, classifiers, scoring. `predict`, `encode` and `evaluate` apply
the `Classifier` that they leave.
"""
