//! The means to make an admin request that librdkafka has and rdkafka does not wrap.

use std::{
    collections::BTreeMap,
    ffi::{CStr, CString, c_char},
    ptr, slice,
};

use rdkafka::{
    bindings::{self as rd, rd_kafka_admin_op_t as Request},
    consumer::Consumer,
    error::{KafkaError, RDKafkaErrorCode as Code},
};

use super::{Cluster, complaints::describe, retry::with_retries};
use topicdrift_model::error::{Error, Result};

impl Cluster {
    /// Lends `read` the description of each topic, whether or not it exists or may be described.
    pub(super) fn describe_topics<T>(
        &self,
        topics: &[&str],
        read: impl Fn(*const rd::rd_kafka_TopicDescription_t) -> Option<T>,
    ) -> Result<BTreeMap<String, T>> {
        if self.is_embedded() || topics.is_empty() {
            return Ok(BTreeMap::new());
        }
        let names: Vec<CString> = topics.iter().filter_map(|topic| CString::new(*topic).ok()).collect();
        // SAFETY: the collection copies the names, the request copies the collection, and the descriptions belong
        // to the event. Setting the option fails, and so allocates, only for another kind of request.
        self.request(
            Request::RD_KAFKA_ADMIN_OP_DESCRIBETOPICS,
            "describe topics",
            |client, options, queue| unsafe {
                rd::rd_kafka_AdminOptions_set_include_authorized_operations(options, 1);
                let mut pointers: Vec<*const c_char> = names.iter().map(|name| name.as_ptr()).collect();
                let collection = rd::rd_kafka_TopicCollection_of_topic_names(pointers.as_mut_ptr(), pointers.len());
                rd::rd_kafka_DescribeTopics(client, collection, options, queue);
                rd::rd_kafka_TopicCollection_destroy(collection);
            },
            |event| unsafe {
                let result = rd::rd_kafka_event_DescribeTopics_result(event);
                let described = array(|count| rd::rd_kafka_DescribeTopics_result_topics(result, count));
                let name = |topic| CStr::from_ptr(rd::rd_kafka_TopicDescription_name(topic)).to_string_lossy();
                described.iter().filter_map(|topic| Some((name(*topic).into_owned(), read(*topic)?))).collect()
            },
        )
    }

    /// Makes a request, again if a broker fails, and lends its answer to `read` if it succeeded.
    pub(super) fn request<T>(
        &self,
        kind: Request,
        action: &str,
        send: impl Fn(*mut rd::rd_kafka_t, *mut rd::rd_kafka_AdminOptions_t, *mut rd::rd_kafka_queue_t),
        read: impl Fn(*mut rd::rd_kafka_event_t) -> T,
    ) -> Result<T> {
        let client = self.committed.client().native_ptr();
        let suits_any_broker =
            matches!(kind, Request::RD_KAFKA_ADMIN_OP_DESCRIBETOPICS | Request::RD_KAFKA_ADMIN_OP_DESCRIBECONFIGS);
        // SAFETY: the client outlives this block, and each thing made here is destroyed once, after its last use.
        let outcome = with_retries(|attempt| unsafe {
            if attempt.is_retry || self.responsive_broker().is_none() {
                self.refresh(attempt.timeout)?;
            }
            let millis = attempt.timeout.as_millis() as i32;
            let (queue, options) = (rd::rd_kafka_queue_new(client), rd::rd_kafka_AdminOptions_new(client, kind));
            rd::rd_kafka_AdminOptions_set_request_timeout(options, millis, ptr::null_mut(), 0);
            // librdkafka would pick the "controller", which under KRaft is a random broker that may have just died. It
            // then reconnects without a pause, and so takes a whole core, for as long as the request waits.
            if let Some(broker) = self.responsive_broker().filter(|_| suits_any_broker) {
                rd::rd_kafka_AdminOptions_set_broker(options, broker, ptr::null_mut(), 0);
            }
            send(client, options, queue);
            let event = rd::rd_kafka_queue_poll(queue, 2 * millis);
            let code = if event.is_null() { Code::OperationTimedOut } else { rd::rd_kafka_event_error(event).into() };
            let outcome = if code == Code::NoError { Ok(read(event)) } else { Err(KafkaError::Global(code)) };
            rd::rd_kafka_event_destroy(event);
            rd::rd_kafka_AdminOptions_destroy(options);
            rd::rd_kafka_queue_destroy(queue);
            outcome
        });
        outcome
            .map_err(|why| Error::new(format!("cannot {action}: {}", describe(&why)), "check that the brokers are up"))
    }
}

/// A C array, from a function that gives its start and sets its length. An empty one may be null.
///
/// # Safety
/// The array must last for `'a`.
pub(super) unsafe fn array<'a, T>(get: impl FnOnce(&mut usize) -> *mut T) -> &'a [T] {
    let mut count = 0;
    let start = get(&mut count);
    // SAFETY: librdkafka sets the length of what it returns, and the caller vouches for the lifetime.
    if start.is_null() { &[] } else { unsafe { slice::from_raw_parts(start, count) } }
}
