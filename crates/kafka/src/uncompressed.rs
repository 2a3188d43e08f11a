//! Turns compression off for a single topic, for which rdkafka has no call.

use std::{
    ffi::CString,
    ptr::{self, NonNull},
};

use rdkafka::{
    bindings as rd,
    types::{RDKafka, RDKafkaTopic},
};

/// While it lives, its producer does not compress the records of one topic.
pub struct Uncompressed(Option<NonNull<RDKafkaTopic>>);

impl Uncompressed {
    /// To be called before the topic's first record. If the client refuses the name, sending that record says why.
    pub unsafe fn new(client: *mut RDKafka, topic: &str) -> Self {
        let Ok(name) = CString::new(topic) else { return Self(None) };
        // SAFETY: the caller vouches for the client, the texts end in a nul, and the topic takes the settings over.
        Self(NonNull::new(unsafe {
            let settings = rd::rd_kafka_default_topic_conf_dup(client);
            rd::rd_kafka_topic_conf_set(settings, c"compression.codec".as_ptr(), c"none".as_ptr(), ptr::null_mut(), 0);
            rd::rd_kafka_topic_new(client, name.as_ptr(), settings)
        }))
    }
}

impl Drop for Uncompressed {
    fn drop(&mut self) {
        // SAFETY: this gives up the one reference that `new` took.
        self.0.into_iter().for_each(|topic| unsafe { rd::rd_kafka_topic_destroy(topic.as_ptr()) });
    }
}
