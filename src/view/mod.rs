//! Folds our own records into answers.
