"""Reads the files that XLA writes beside its snapshots: flags, memory and fusion decisions.

Each reader raises `HloError` for a file that is missing or damaged.
"""
