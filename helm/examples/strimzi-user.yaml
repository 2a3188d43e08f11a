# A user who may watch every topic, and write only to topicdrift's own. Before Strimzi 0.49 the version is v1beta2.
apiVersion: kafka.strimzi.io/v1
kind: KafkaUser
metadata:
  name: topicdrift
  labels:
    strimzi.io/cluster: my-cluster
spec:
  authentication:
    type: scram-sha-512
  authorization:
    type: simple
    acls:
      - resource: {type: topic, name: "*", patternType: literal}
        operations: [Read, DescribeConfigs]
      - resource: {type: topic, name: topicdrift., patternType: prefix}
        operations: [Write, Create]
      - resource: {type: group, name: topicdrift, patternType: prefix}
        operations: [Read]
      - resource: {type: transactionalId, name: topicdrift-, patternType: prefix}
        operations: [Write]
