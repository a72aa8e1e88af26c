"""Classification: descriptor → projection → encoder → classifier, for each channel, then fusion.

`train` calls the stages in their order: splits, foreground, extraction, codebooks, encoding,
classifiers, evaluation. `features` and `model` hold what is done to one image, in any of them.
"""
