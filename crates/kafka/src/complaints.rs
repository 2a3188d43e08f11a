//! What librdkafka says has gone wrong, in words that are safe to show.

use std::sync::Mutex;

use rdkafka::{
    ClientContext,
    config::RDKafkaLogLevel,
    consumer::ConsumerContext,
    error::{KafkaError, RDKafkaErrorCode},
};
use tracing::{debug, info};

use topicdrift_model::lock::lock;

/// An error's text. rdkafka's own would quote a property's value, which may be a password.
pub fn describe(error: &KafkaError) -> String {
    match error {
        KafkaError::ClientConfig(_, reason, ..) | KafkaError::ClientCreation(reason) => reason.clone(),
        KafkaError::Transaction(error) => error.string(),
        other => other.rdkafka_error_code().map_or_else(|| other.to_string(), |code| code.to_string()),
    }
}

/// rdkafka's own accessor gives none for an admin request.
pub fn code_of(error: &KafkaError) -> Option<RDKafkaErrorCode> {
    if let KafkaError::AdminOp(code) = error { Some(*code) } else { error.rdkafka_error_code() }
}

/// Remembers a client's last complaint. A call that fails says only "timed out", and the cause arrives here.
#[derive(Default)]
pub struct Complaints(Mutex<Option<(RDKafkaErrorCode, String)>>);

impl Complaints {
    pub fn last(&self) -> Option<(RDKafkaErrorCode, String)> {
        lock(&self.0).clone()
    }

    /// Describes `error`, with the complaint that probably lies behind it.
    pub fn explain(&self, error: &KafkaError) -> String {
        match lock(&self.0).take() {
            Some((code, reason)) if code != RDKafkaErrorCode::Fatal && !reason.contains(&describe(error)) => {
                format!("{}; {reason}", describe(error))
            }
            _ => describe(error),
        }
    }
}

impl ClientContext for Complaints {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        match level {
            // These come only when asked for, with `-X debug=...`.
            RDKafkaLogLevel::Debug => info!("librdkafka {facility}: {message}"),
            // Dozens of clients report each outage. The call that it breaks reports it once.
            _ => debug!("librdkafka {facility}: {message}"),
        }
    }

    fn error(&self, error: KafkaError, reason: &str) {
        debug!("librdkafka: {reason}");
        match error.rdkafka_error_code() {
            None | Some(RDKafkaErrorCode::AllBrokersDown | RDKafkaErrorCode::PartitionEOF) => {}
            // Under TLS 1.3 a refused certificate ends the first request, which gets the code of any fault of transport.
            // Only OpenSSL's text tells the two apart.
            Some(RDKafkaErrorCode::BrokerTransportFailure) if reason.contains("SSL routines") => {
                *lock(&self.0) = Some((RDKafkaErrorCode::SSL, reason.to_owned()));
            }
            Some(code) => *lock(&self.0) = Some((code, reason.to_owned())),
        }
    }
}

impl ConsumerContext for Complaints {}

/// The context of a client that has callbacks of its own, whose state is `role`.
#[derive(Default)]
pub struct Context<T> {
    pub complaints: Complaints,
    pub role: T,
}

impl<T> Context<T> {
    pub fn new(role: T) -> Self {
        Self { complaints: Complaints::default(), role }
    }
}

impl<T: Send + Sync> ClientContext for Context<T> {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.complaints.log(level, facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.complaints.error(error, reason);
    }
}
