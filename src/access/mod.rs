//! Reads our own records, and hands over decisions: through Kafka, or in a data directory.
