# Beside a Strimzi cluster named my-cluster, with a listener on 9093 that has TLS and SCRAM-SHA-512.
# Install it in that cluster's namespace, where Strimzi keeps the first two Secrets:
#
#   kubectl -n kafka apply -f helm/examples/strimzi-user.yaml
#   kubectl -n kafka create secret generic slack --from-file=url=slack-webhook-url.txt
#   helm -n kafka install topicdrift helm -f helm/examples/strimzi-values.yaml --set image.repository=...
secrets: [my-cluster-cluster-ca-cert, topicdrift, slack]

kafka:
  brokers: my-cluster-kafka-bootstrap:9093
  properties:
    security.protocol: SASL_SSL
    ssl.ca.location: /run/secrets/my-cluster-cluster-ca-cert/ca.crt
    sasl.mechanism: SCRAM-SHA-512
    sasl.jaas.config: ${file:/run/secrets/topicdrift/sasl.jaas.config}
    # For a user with `type: tls`, set security.protocol to SSL and put these in place of the sasl ones.
    # That user's Secret has a ca.crt too, which does not verify brokers.
    #   ssl.certificate.location: /run/secrets/topicdrift/user.crt
    #   ssl.key.location: /run/secrets/topicdrift/user.key

config:
  cluster: my-cluster
  topics:
    - match: "orders*"
      owner: checkout
      fields:
        order.id: {required: true}
  receivers:
    chat:
      slack: {url: "${file:/run/secrets/slack/url}"}
  routes:
    - {match: "*", min_severity: ticket, to: chat}
