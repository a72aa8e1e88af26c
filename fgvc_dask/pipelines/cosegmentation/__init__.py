"""Cosegmentation. `coseg` lists the stages, each of which has a module.

An image is described once (`graphs`), judged against a sample of its group (`groups`), for the
paper's method aligned with a few partners (`alignments`), cut (`masks`) and written (`export`).
"""
