//! What the broker's authorizer lets this user do. It is asked, so nothing is written to find out.

use std::{collections::BTreeMap, ffi::CString};

use rdkafka::{
    bindings::{self as rd, rd_kafka_AclOperation_t as Acl, rd_kafka_admin_op_t as Request},
    types::RDKafkaRespErr as Code,
};

use super::{Cluster, admin::array};
use topicdrift_model::error::Result;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    Read,
    Write,
}

impl Cluster {
    /// Leaves out a topic of which the broker does not say: one that is missing, or any before Kafka 2.3.
    pub fn rights(&self, topics: &[&str]) -> Result<BTreeMap<String, Vec<Operation>>> {
        // SAFETY: the description lasts for the call, and owns its error and its list.
        self.describe_topics(topics, |topic| unsafe {
            let allowed = array(|count| rd::rd_kafka_TopicDescription_authorized_operations(topic, count).cast_mut());
            operations(rd::rd_kafka_TopicDescription_error(topic), allowed)
        })
    }

    /// `None` if the broker does not say.
    pub fn group_rights(&self, group: &str) -> Result<Option<Vec<Operation>>> {
        let Some(name) = CString::new(group).ok().filter(|_| !self.is_embedded()) else { return Ok(None) };
        // SAFETY: the request copies the name, and the description belongs to the event.
        self.request(
            Request::RD_KAFKA_ADMIN_OP_DESCRIBECONSUMERGROUPS,
            "describe a consumer group",
            |client, options, queue| unsafe {
                rd::rd_kafka_AdminOptions_set_include_authorized_operations(options, 1);
                rd::rd_kafka_DescribeConsumerGroups(client, &mut name.as_ptr(), 1, options, queue);
            },
            |event| unsafe {
                let result = rd::rd_kafka_event_DescribeConsumerGroups_result(event);
                let group = *array(|count| rd::rd_kafka_DescribeConsumerGroups_result_groups(result, count)).first()?;
                let allowed =
                    array(|count| rd::rd_kafka_ConsumerGroupDescription_authorized_operations(group, count).cast_mut());
                operations(rd::rd_kafka_ConsumerGroupDescription_error(group), allowed)
            },
        )
    }
}

/// Reading and writing both imply describing, so a user who may not describe may do neither.
///
/// # Safety
/// `error` must be null or alive.
unsafe fn operations(error: *const rd::rd_kafka_error_t, allowed: &[Acl]) -> Option<Vec<Operation>> {
    // SAFETY: the caller vouches for it, and null gives "no error".
    let is_denied = matches!(
        unsafe { rd::rd_kafka_error_code(error) },
        Code::RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED | Code::RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED
    );
    let known = allowed.iter().filter_map(|operation| match operation {
        Acl::RD_KAFKA_ACL_OPERATION_READ => Some(Operation::Read),
        Acl::RD_KAFKA_ACL_OPERATION_WRITE => Some(Operation::Write),
        _ => None,
    });
    (is_denied || !allowed.is_empty()).then(|| known.collect())
}
