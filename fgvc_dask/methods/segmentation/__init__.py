"""Separating objects from their backgrounds: superpixels, cuts, alignment and group models."""
