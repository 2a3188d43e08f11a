//! Settings of Java's clients and serializers that mean nothing here. Any other unknown key is a mistake.

const PREFIXES: [&str; 17] = [
    "compression.gzip.",
    "compression.lz4.",
    "compression.zstd.",
    "config.providers",
    "confluent.",
    "internal.leave.",
    "internal.throw.",
    "metric.",
    "metrics.",
    "partitioner.",
    "sasl.kerberos.",
    "sasl.login.",
    "sasl.oauthbearer.expected.",
    "sasl.oauthbearer.jwks.",
    "share.",
    "specific.",
    "use.",
];

const SUFFIXES: [&str; 6] =
    [".class", ".classes", ".deserializer", ".serializer", ".subject.name.strategy", "manager.algorithm"];

const NAMES: [&str; 27] = [
    "auto.include.jmx.reporter",
    "auto.register.schemas",
    "bootstrap.controllers",
    "buffer.memory",
    "default.api.timeout.ms",
    "exclude.internal.topics",
    "fetch.max.wait.ms",
    "latest.compatibility.strict",
    "max.block.ms",
    "max.poll.records",
    "max.request.size",
    "metadata.max.idle.ms",
    "normalize.schemas",
    "receive.buffer.bytes",
    "sasl.oauthbearer.clock.skew.seconds",
    "sasl.oauthbearer.scope.claim.name",
    "sasl.oauthbearer.sub.claim.name",
    "security.providers",
    "send.buffer.bytes",
    "socket.connection.setup.timeout.max.ms",
    "ssl.enabled.protocols",
    "ssl.keystore.type",
    "ssl.protocol",
    "ssl.provider",
    "ssl.secure.random.implementation",
    "ssl.truststore.type",
    "transaction.two.phase.commit.enable",
];

pub fn is_only_for_java(key: &str) -> bool {
    NAMES.contains(&key)
        || PREFIXES.iter().any(|prefix| key.starts_with(prefix))
        || SUFFIXES.iter().any(|suffix| key.ends_with(suffix))
}
