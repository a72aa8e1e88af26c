"""Cosegmentation. `coseg` lists the stages, each of which has a module.

An image is described once (`graphs`), judged against a model of its group (`groups`, `verdicts`),
for the paper's method aligned with a few partners (`alignments`), cut (`masks`) and written
(`outputs`). `segment` applies a `saved` model to new images.
"""
