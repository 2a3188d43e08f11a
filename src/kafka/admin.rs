//! Admin requests that librdkafka has and rdkafka does not wrap: the means to make one, and consumer groups' offsets.

use std::{
    collections::BTreeMap,
    ffi::{CStr, CString, c_char},
    ptr, slice,
};

use rdkafka::{
    TopicPartitionList,
    bindings::{self as rd, rd_kafka_admin_op_t as Request},
    consumer::Consumer,
    types::RDKafkaRespErr,
};
use serde::{Deserialize, Serialize};

use super::Cluster;
use crate::{
    error::{Error, Result},
    model::Offsets,
};

const TIMEOUT_MILLIS: i32 = 10_000;
/// Each costs a request.
const MAX_GROUPS: usize = 10_000;

/// How far a consumer group has read a topic.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct GroupProgress {
    pub group: String,
    /// The next offset that it will read, in each partition that was asked about and that it has passed.
    pub committed: Offsets,
}

impl Cluster {
    /// The groups that this user may describe, and that have committed past any of these offsets.
    pub fn readers(&self, topic: &str, from: &Offsets) -> Result<Vec<GroupProgress>> {
        let mut readers = Vec::new();
        if self.is_embedded() || from.is_empty() {
            return Ok(readers);
        }
        for group in self.groups()? {
            let mut committed = self.committed_by(&group, topic, from)?;
            committed.retain(|partition, offset| from.get(partition).is_some_and(|first| *offset > *first));
            if !committed.is_empty() {
                readers.push(GroupProgress { group: group.to_string_lossy().into_owned(), committed });
            }
        }
        Ok(readers)
    }

    fn groups(&self) -> Result<Vec<CString>> {
        // SAFETY: the listings and their names belong to the event, which outlives the second closure.
        let mut groups: Vec<CString> = self.request(
            Request::RD_KAFKA_ADMIN_OP_LISTCONSUMERGROUPS,
            "list consumer groups",
            |client, options, queue| unsafe { rd::rd_kafka_ListConsumerGroups(client, options, queue) },
            |event| unsafe {
                let result = rd::rd_kafka_event_ListConsumerGroups_result(event);
                let groups = array(|count| rd::rd_kafka_ListConsumerGroups_result_valid(result, count));
                groups
                    .iter()
                    .map(|group| CStr::from_ptr(rd::rd_kafka_ConsumerGroupListing_group_id(*group)).into())
                    .collect()
            },
        )?;
        groups.sort();
        groups.dedup();
        groups.truncate(MAX_GROUPS);
        Ok(groups)
    }

    fn committed_by(&self, group: &CStr, topic: &str, partitions: &Offsets) -> Result<Offsets> {
        let mut wanted = TopicPartitionList::new();
        for partition in partitions.keys() {
            wanted.add_partition(topic, *partition);
        }
        // SAFETY: the request copies the query, and the answer's lists belong to the event.
        self.request(
            Request::RD_KAFKA_ADMIN_OP_LISTCONSUMERGROUPOFFSETS,
            "look up a consumer group's offsets",
            |client, options, queue| unsafe {
                let mut query = rd::rd_kafka_ListConsumerGroupOffsets_new(group.as_ptr(), wanted.ptr());
                rd::rd_kafka_ListConsumerGroupOffsets(client, &mut query, 1, options, queue);
                rd::rd_kafka_ListConsumerGroupOffsets_destroy(query);
            },
            |event| unsafe {
                let result = rd::rd_kafka_event_ListConsumerGroupOffsets_result(event);
                let groups = array(|count| rd::rd_kafka_ListConsumerGroupOffsets_result_groups(result, count));
                let lists = groups.iter().filter_map(|group| rd::rd_kafka_group_result_partitions(*group).as_ref());
                let partitions = lists.flat_map(|list| {
                    array(|count| {
                        *count = list.cnt as usize;
                        list.elems
                    })
                });
                partitions.map(|each| (each.partition, each.offset)).collect()
            },
        )
    }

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
        let mut pointers: Vec<*const c_char> = names.iter().map(|name| name.as_ptr()).collect();
        // SAFETY: the collection copies the names, the request copies the collection, and the descriptions belong
        // to the event. Setting the option fails, and so allocates, only for another kind of request.
        self.request(
            Request::RD_KAFKA_ADMIN_OP_DESCRIBETOPICS,
            "describe topics",
            |client, options, queue| unsafe {
                rd::rd_kafka_AdminOptions_set_include_authorized_operations(options, 1);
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

    /// Makes one request, and lends its answer to `read` if it succeeded.
    pub(super) fn request<T>(
        &self,
        kind: Request,
        action: &str,
        ask: impl FnOnce(*mut rd::rd_kafka_t, *mut rd::rd_kafka_AdminOptions_t, *mut rd::rd_kafka_queue_t),
        read: impl FnOnce(*mut rd::rd_kafka_event_t) -> T,
    ) -> Result<T> {
        let client = self.committed.client().native_ptr();
        // SAFETY: the client outlives this block, and each thing made here is destroyed once, after its last use.
        let outcome = unsafe {
            let (queue, options) = (rd::rd_kafka_queue_new(client), rd::rd_kafka_AdminOptions_new(client, kind));
            rd::rd_kafka_AdminOptions_set_request_timeout(options, TIMEOUT_MILLIS, ptr::null_mut(), 0);
            ask(client, options, queue);
            let event = rd::rd_kafka_queue_poll(queue, 2 * TIMEOUT_MILLIS);
            let outcome = if event.is_null() {
                Err("no answer".to_owned())
            } else if rd::rd_kafka_event_error(event) == RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR {
                Ok(read(event))
            } else {
                Err(CStr::from_ptr(rd::rd_kafka_event_error_string(event)).to_string_lossy().into_owned())
            };
            rd::rd_kafka_event_destroy(event);
            rd::rd_kafka_AdminOptions_destroy(options);
            rd::rd_kafka_queue_destroy(queue);
            outcome
        };
        outcome.map_err(|why| Error::new(format!("cannot {action}: {why}"), "check that the brokers are up"))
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
