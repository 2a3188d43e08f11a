//! What the safe API does not tell of a topic: its id and its settings.

use std::{
    collections::BTreeMap,
    ffi::{CStr, CString, c_char},
};

use rdkafka::bindings::{self as rd, rd_kafka_ResourceType_t as Resource, rd_kafka_admin_op_t as Request};

use super::{Cluster, admin::array};
use topicdrift_model::error::Result;

/// A topic's or broker's settings. It is empty if the topic is missing, or this user lacks DescribeConfigs.
pub(super) type ResourceConfig = BTreeMap<String, String>;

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

    /// False if this user lacks DescribeConfigs on the topic.
    pub fn is_compacted(&self, topic: &str) -> Result<bool> {
        let config = self.topic_configs(&[topic])?.remove(topic).unwrap_or_default();
        Ok(config.get("cleanup.policy").is_some_and(|policy| policy.contains("compact")))
    }

    pub(super) fn topic_configs(&self, topics: &[&str]) -> Result<BTreeMap<String, ResourceConfig>> {
        self.configs(Resource::RD_KAFKA_RESOURCE_TOPIC, topics)
    }

    /// Of the broker that takes our requests, since each describes only itself.
    pub(super) fn broker_config(&self) -> Result<ResourceConfig> {
        let Some(id) = self.responsive_broker() else { return Ok(ResourceConfig::new()) };
        Ok(self.configs(Resource::RD_KAFKA_RESOURCE_BROKER, &[&id.to_string()])?.into_values().flatten().collect())
    }

    fn configs(&self, kind: Resource, names: &[&str]) -> Result<BTreeMap<String, ResourceConfig>> {
        let names: Vec<CString> =
            names.iter().filter(|name| !name.is_empty()).filter_map(|name| CString::new(*name).ok()).collect();
        if names.is_empty() || self.is_embedded() {
            return Ok(BTreeMap::new());
        }
        // SAFETY: a resource is null only for an empty name, the request copies it, and the entries belong to the event.
        self.request(
            Request::RD_KAFKA_ADMIN_OP_DESCRIBECONFIGS,
            "look up settings",
            |client, options, queue| unsafe {
                let mut resources =
                    Vec::from_iter(names.iter().map(|it| rd::rd_kafka_ConfigResource_new(kind, it.as_ptr())));
                rd::rd_kafka_DescribeConfigs(client, resources.as_mut_ptr(), resources.len(), options, queue);
                rd::rd_kafka_ConfigResource_destroy_array(resources.as_mut_ptr(), resources.len());
            },
            |event| unsafe {
                let text =
                    |it: *const c_char| (!it.is_null()).then(|| CStr::from_ptr(it).to_string_lossy().into_owned());
                let result = rd::rd_kafka_event_DescribeConfigs_result(event);
                let resources = array(|count| rd::rd_kafka_DescribeConfigs_result_resources(result, count));
                let described = resources.iter().filter_map(|resource| {
                    let entries = array(|count| rd::rd_kafka_ConfigResource_configs(*resource, count));
                    let config = entries.iter().filter_map(|entry| {
                        text(rd::rd_kafka_ConfigEntry_name(*entry)).zip(text(rd::rd_kafka_ConfigEntry_value(*entry)))
                    });
                    Some((text(rd::rd_kafka_ConfigResource_name(*resource))?, config.collect()))
                });
                described.collect()
            },
        )
    }
}
