"""Folders, lists and data sets in; one LMDB per domain out."""
