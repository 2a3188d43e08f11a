//! What a decision does to a baseline.
