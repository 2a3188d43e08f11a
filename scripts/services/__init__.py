"""Starts the services and programs that the tests, checks and benchmarks run against."""
