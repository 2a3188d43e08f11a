//! Finds the schema that a record names: in a registry, in the store, or in a local file.
