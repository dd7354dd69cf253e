"""Handlers with `process=True`. Nothing here is imported until one of them runs."""
