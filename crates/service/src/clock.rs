//! The time, as a shard sees it. The simulator puts its own in place of the system's.

use std::time::{Duration, Instant};

use topicdrift_model::Timestamp;

pub fn now() -> Instant {
    #[cfg(feature = "faults")]
    if let Some((now, _)) = simulated::get() {
        return now;
    }
    Instant::now()
}

pub fn wall_clock() -> Timestamp {
    #[cfg(feature = "faults")]
    if let Some((_, now)) = simulated::get() {
        return now;
    }
    topicdrift_kafka::wall_clock()
}

pub fn since(then: Instant) -> Duration {
    now().saturating_duration_since(then)
}

pub fn sleep(time: Duration) {
    #[cfg(feature = "faults")]
    if simulated::get().is_some() {
        return simulated::advance(time);
    }
    std::thread::sleep(time);
}

#[cfg(feature = "faults")]
pub mod simulated {
    use std::cell::Cell;

    use super::*;

    thread_local!(static NOW: Cell<Option<(Instant, Timestamp)>> = const { Cell::new(None) });

    pub fn get() -> Option<(Instant, Timestamp)> {
        NOW.get()
    }

    /// From now on, this thread's time moves only when told to. Its instants never go back, since a budget remembers one.
    pub fn start(at: Timestamp) {
        NOW.set(Some((super::now(), at)));
    }

    pub fn advance(time: Duration) {
        NOW.set(NOW.get().map(|(now, wall)| (now + time, Timestamp(wall.0 + time.as_millis() as i64))));
    }
}
