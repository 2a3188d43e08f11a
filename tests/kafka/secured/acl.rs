//! Grants and revokes the ACLs of the user `watcher`. rdkafka does not wrap these requests.

use std::{ffi::CString, ptr};

use rdkafka::{
    bindings::{
        self as rd, rd_kafka_AclOperation_t as Operation, rd_kafka_AclPermissionType_t as Permission,
        rd_kafka_ResourcePatternType_t as Pattern, rd_kafka_ResourceType_t as Resource,
    },
    producer::Producer,
};

use crate::broker::Broker;

/// Spelled as in the manual.
#[derive(Debug)]
pub struct Acl {
    pub resource: String,
    pub name: String,
    pub operation: String,
}

impl Acl {
    pub fn new(resource: &str, name: &str, operation: &str) -> Self {
        Self { resource: resource.into(), name: name.into(), operation: operation.into() }
    }

    /// The broker acts on it a moment after it answers.
    pub fn set(&self, broker: &Broker, is_granted: bool) {
        let resource = match self.resource.as_str() {
            "Topic" => Resource::RD_KAFKA_RESOURCE_TOPIC,
            "Group" => Resource::RD_KAFKA_RESOURCE_GROUP,
            "TransactionalId" => Resource::RD_KAFKA_RESOURCE_TRANSACTIONAL_ID,
            other => panic!("no resource {other}"),
        };
        let operation = match self.operation.as_str() {
            "Read" => Operation::RD_KAFKA_ACL_OPERATION_READ,
            "Write" => Operation::RD_KAFKA_ACL_OPERATION_WRITE,
            "Create" => Operation::RD_KAFKA_ACL_OPERATION_CREATE,
            "Describe" => Operation::RD_KAFKA_ACL_OPERATION_DESCRIBE,
            other => panic!("no operation {other}"),
        };
        let (name, pattern) = match self.name.strip_suffix('*') {
            Some(prefix) => (prefix, Pattern::RD_KAFKA_RESOURCE_PATTERN_PREFIXED),
            None => (self.name.as_str(), Pattern::RD_KAFKA_RESOURCE_PATTERN_LITERAL),
        };
        let (name, producer) = (CString::new(name).unwrap(), broker.producer(&[]));
        let (user, host, allow) =
            (c"User:watcher".as_ptr(), c"*".as_ptr(), Permission::RD_KAFKA_ACL_PERMISSION_TYPE_ALLOW);
        let describe = if is_granted { rd::rd_kafka_AclBinding_new } else { rd::rd_kafka_AclBindingFilter_new };
        let send = if is_granted { rd::rd_kafka_CreateAcls } else { rd::rd_kafka_DeleteAcls };
        // SAFETY: the client outlives this block, and each thing made here is destroyed once, after its last use.
        unsafe {
            let client = producer.client().native_ptr();
            let queue = rd::rd_kafka_queue_new(client);
            let mut acl = describe(resource, name.as_ptr(), pattern, user, host, operation, allow, ptr::null_mut(), 0);
            send(client, &mut acl, 1, ptr::null(), queue);
            let answer = rd::rd_kafka_queue_poll(queue, 60_000);
            assert!(!answer.is_null() && rd::rd_kafka_event_error(answer) as i32 == 0, "{self:?}");
            rd::rd_kafka_event_destroy(answer);
            rd::rd_kafka_AclBinding_destroy(acl);
            rd::rd_kafka_queue_destroy(queue);
        }
    }
}
