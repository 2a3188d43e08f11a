//! Carries out what an operator decided.
