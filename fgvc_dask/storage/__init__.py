"""Data sets and the store: all file access lives here."""
