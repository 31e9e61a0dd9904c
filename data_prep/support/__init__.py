"""Plumbing: errors, atomic writes, locks, threads, the cache."""
