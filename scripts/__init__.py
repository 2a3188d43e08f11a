"""Checks, benchmarks and launchers of services. Run them from the checkout's root, as `python3 -m scripts.checks.NAME`."""
