//! The broker's secured ports, whose users and certificates `scripts/services/kafka.sh` sets up.

mod acl;
mod logins;
mod rights;

use std::path::PathBuf;

use crate::{broker::Broker, process::Process};

const PASSWORD: &str = "not-a-secret";
const SASL: u16 = 50;
const MUTUAL_TLS: u16 = 51;
const MODULES: &str = "org.apache.kafka.common.security";

fn tls_file(name: &str) -> PathBuf {
    let folder = std::env::var("KAFKA_DIR").unwrap_or(concat!(env!("CARGO_MANIFEST_DIR"), "/target/kafka").into());
    PathBuf::from(folder).join("tls").join(name)
}

fn trusting(store: &str) -> String {
    format!("ssl.truststore.location={}\nssl.truststore.password={PASSWORD}\n", tls_file(store).display())
}

/// As a Java application has it, with settings of its own.
fn scram(password: &str) -> String {
    format!(
        "security.protocol=SASL_SSL\nsasl.mechanism=SCRAM-SHA-512\n\
         sasl.jaas.config={MODULES}.scram.ScramLoginModule required \\\n  username=\"watcher\" \\\n  password=\"{password}\";\n\
         group.id=billing\nacks=1\nretries=0\nmax.poll.records=50\nkey.serializer=a.B\nssl.protocol=TLSv1.3\n{}",
        trusting("trust.p12")
    )
}

impl Broker {
    /// Starts a command on the port that lies `offset` past the plain one.
    fn secured(&self, offset: u16, properties: &str, arguments: &str) -> Process {
        let (host, port) = self.address.rsplit_once(':').unwrap();
        let file = format!("{:08x}.properties", fastrand::u32(..));
        self.write(&file, &format!("bootstrap.servers={host}:{}\n{properties}", port.parse::<u16>().unwrap() + offset));
        Process::start(self.folder.path(), &format!("{arguments} -F {file}"))
    }
}
