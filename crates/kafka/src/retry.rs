//! Repeats a request that a failed broker did not answer. librdkafka would wait for that same broker until time is up.

use std::{
    thread,
    time::{Duration, Instant},
};

use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};

use super::complaints::code_of;

/// A little longer than a cluster takes to replace a broker that has died.
const PATIENCE: Duration = Duration::from_secs(12);
const SHORT_ATTEMPT: Duration = Duration::from_secs(2);
/// After this an attempt gets all the time that is left, since the answer may just be large or slow.
const SHORT_ATTEMPTS_END: Duration = Duration::from_secs(4);
const PAUSE: Duration = Duration::from_millis(250);

pub struct Attempt {
    pub timeout: Duration,
    pub is_retry: bool,
}

pub fn with_retries<T>(request: impl Fn(Attempt) -> KafkaResult<T>) -> KafkaResult<T> {
    let started = Instant::now();
    let mut outcome = request(Attempt { timeout: SHORT_ATTEMPT, is_retry: false });
    while outcome.as_ref().is_err_and(is_retriable) && started.elapsed() < PATIENCE {
        thread::sleep(PAUSE);
        let spent = started.elapsed();
        let left = if spent < SHORT_ATTEMPTS_END { Duration::ZERO } else { PATIENCE.saturating_sub(spent) };
        outcome = request(Attempt { timeout: left.max(SHORT_ATTEMPT), is_retry: true });
    }
    outcome
}

fn is_retriable(error: &KafkaError) -> bool {
    matches!(
        code_of(error),
        Some(
            Code::OperationTimedOut
                | Code::TimedOutQueue
                | Code::RequestTimedOut
                | Code::BrokerTransportFailure
                | Code::AllBrokersDown
                | Code::DestroyBroker
                | Code::NotLeaderForPartition
                | Code::LeaderNotAvailable
                | Code::OffsetNotAvailable
                | Code::FencedLeaderEpoch
                | Code::UnknownLeaderEpoch
                | Code::NotController
                | Code::NotCoordinator
                | Code::CoordinatorNotAvailable
                | Code::CoordinatorLoadInProgress
        )
    )
}
