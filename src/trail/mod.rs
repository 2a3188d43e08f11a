//! The paper trail: what each field was, on each day.
