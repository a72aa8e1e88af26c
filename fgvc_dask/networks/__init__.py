"""Pretrained vision transformers: where their files are, and how they run."""
