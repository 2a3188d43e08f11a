//! What the safe API does not tell of a topic: its id, and whether it is compacted.

use std::{
    collections::BTreeMap,
    ffi::{CStr, CString},
};

use rdkafka::bindings::{self as rd, rd_kafka_ResourceType_t as Resource, rd_kafka_admin_op_t as Request};

use super::{Cluster, admin::array};
use crate::error::Result;

impl Cluster {
    /// An id changes when its topic is recreated. One is left out if the broker has none, as before Kafka 2.8.
    pub fn topic_ids(&self, topics: &[&str]) -> Result<BTreeMap<String, String>> {
        // SAFETY: the description and its id last for the call.
        self.describe_topics(topics, |topic| unsafe {
            let id = rd::rd_kafka_TopicDescription_error(topic)
                .is_null()
                .then(|| rd::rd_kafka_TopicDescription_topic_id(topic))?;
            let (high, low) =
                (rd::rd_kafka_Uuid_most_significant_bits(id), rd::rd_kafka_Uuid_least_significant_bits(id));
            ((high, low) != (0, 0)).then(|| format!("{high:016x}{low:016x}"))
        })
    }

    pub fn topic_id(&self, topic: &str) -> Result<Option<String>> {
        Ok(self.topic_ids(&[topic])?.remove(topic))
    }

    /// False if this user lacks DescribeConfigs on the topic, since the broker then lists no settings.
    pub fn is_compacted(&self, topic: &str) -> Result<bool> {
        let Some(name) = CString::new(topic).ok().filter(|name| !name.is_empty() && !self.is_embedded()) else {
            return Ok(false);
        };
        // SAFETY: a resource is null only for an empty name, the request copies it, and the entries belong to the event.
        self.request(
            Request::RD_KAFKA_ADMIN_OP_DESCRIBECONFIGS,
            "look up a topic's settings",
            |client, options, queue| unsafe {
                let mut resource = rd::rd_kafka_ConfigResource_new(Resource::RD_KAFKA_RESOURCE_TOPIC, name.as_ptr());
                rd::rd_kafka_DescribeConfigs(client, &mut resource, 1, options, queue);
                rd::rd_kafka_ConfigResource_destroy(resource);
            },
            |event| unsafe {
                let result = rd::rd_kafka_event_DescribeConfigs_result(event);
                let resources = array(|count| rd::rd_kafka_DescribeConfigs_result_resources(result, count));
                let mut entries =
                    resources.iter().flat_map(|each| array(|count| rd::rd_kafka_ConfigResource_configs(*each, count)));
                entries.any(|entry| {
                    let policy = rd::rd_kafka_ConfigEntry_value(*entry);
                    CStr::from_ptr(rd::rd_kafka_ConfigEntry_name(*entry)) == c"cleanup.policy"
                        && !policy.is_null()
                        && CStr::from_ptr(policy).to_string_lossy().contains("compact")
                })
            },
        )
    }
}
