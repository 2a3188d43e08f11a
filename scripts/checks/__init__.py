"""Checks that need an optimised binary, a real service or more time than `cargo test` may take."""
