//! Which consumer groups have read a topic, and how far.

use std::ffi::{CStr, CString};

use rdkafka::{
    TopicPartitionList,
    bindings::{self as rd, rd_kafka_admin_op_t as Request},
};
use serde::{Deserialize, Serialize};

use super::{Cluster, admin::array};
use topicdrift_model::{
    Offsets,
    error::{Error, Result},
};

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

    /// The next offset that a group will read, in each partition where it has committed one.
    pub fn committed_offsets(&self, topic: &str, group: &str) -> Result<Offsets> {
        let name = CString::new(group).ok().filter(|name| !name.is_empty());
        let name = name.ok_or_else(|| Error::new(format!("{group:?} is no consumer group"), "give its name"))?;
        let partitions = self.partitions(topic)?.into_iter().map(|partition| (partition, 0)).collect();
        let mut committed =
            if self.is_embedded() { Offsets::new() } else { self.committed_by(&name, topic, &partitions)? };
        committed.retain(|_, offset| *offset >= 0);
        Ok(committed)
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
}
