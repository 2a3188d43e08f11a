"""Benchmarks, each beside its baseline. `page` and `topics` run alone, and `__main__` runs the rest."""
