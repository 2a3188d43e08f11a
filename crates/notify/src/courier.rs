//! One receiver's thread: read events, send them in order, and save the place.

use std::{
    thread,
    time::{Duration, Instant},
};

use tracing::{error, info, warn};

use super::{
    Ending, Recipient,
    feed::{Feed, Fetched},
    queue::{Notice, Queue},
    sink::{Failure, Sent},
};
use topicdrift_kafka::{Turn, wall_clock};
use topicdrift_model::{
    Offsets,
    error::{Error, Result},
    url_escaped,
};
use topicdrift_service::{
    ServiceView,
    metrics::{self, Deliveries},
};
use topicdrift_state::record::Bookmark;

const POLL: Duration = Duration::from_millis(100);
const MAX_READ_AT_ONCE: usize = 1_000;
const RELEASE_INTERVAL: Duration = Duration::from_millis(500);
const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const MAX_BACKOFF: Duration = Duration::from_secs(15);
/// How often a failure that goes on is logged again.
const REMINDER_INTERVAL: Duration = Duration::from_secs(300);
/// After a failure of Kafka or the disk.
const RESTART_WAIT: Duration = Duration::from_secs(5);
/// How long `run -e` keeps trying a receiver that fails.
const DRAIN_PATIENCE: Duration = Duration::from_secs(10);
/// How long it waits for anything else, such as the group to give up on a replica that died.
const IDLE_DRAIN_PATIENCE: Duration = Duration::from_secs(60);
/// A topic whose status is older than this is no longer watched, so nobody could end its incidents.
const STALE_STATUS_MILLIS: i64 = 3_600_000;

pub struct Courier<'a> {
    recipient: Recipient,
    feed: Box<dyn Feed + 'a>,
    outlet: &'a ServiceView,
    ending: &'a Ending,
    /// No request goes before this.
    send_at: Instant,
    /// Nor before this, if it would only repeat one that was refused.
    retry_at: Instant,
    remind_at: Instant,
    /// Failed attempts since the receiver last answered.
    failures: u32,
    last_failure: Option<Error>,
    /// When draining began, or last got anywhere.
    drain_moved_at: Option<Instant>,
}

/// What lasts for as long as this replica is the one to deliver.
struct Tenure {
    queue: Queue,
    saved: Bookmark,
    save_at: Instant,
    release_at: Instant,
    repeat_at: Option<Instant>,
    /// Once draining, how far to read.
    ends: Option<Offsets>,
}

impl<'a> Courier<'a> {
    pub fn new(recipient: Recipient, feed: Box<dyn Feed + 'a>, outlet: &'a ServiceView, ending: &'a Ending) -> Self {
        let [send_at, retry_at, remind_at] = [Instant::now(); 3];
        Self {
            recipient,
            feed,
            outlet,
            ending,
            send_at,
            retry_at,
            remind_at,
            failures: 0,
            last_failure: None,
            drain_moved_at: None,
        }
    }

    /// Fails only while draining, when someone waits for the outcome.
    pub fn run(mut self) -> Result<()> {
        let mut restart_at = Instant::now();
        while !self.ending.is_stopping() {
            self.check_patience()?;
            let outcome = match self.feed.turn() {
                _ if Instant::now() < restart_at => Ok(false),
                Ok(turn @ Turn::Ours(_)) => self.serve(turn),
                Ok(Turn::Theirs) => {
                    self.measure(|all| (all.pending, all.is_failing) = (0, false));
                    Ok(self.ending.is_draining())
                }
                Ok(Turn::Undecided) => Ok(false),
                Err(why) => Err(why),
            };
            match outcome {
                Ok(true) => break,
                Ok(false) => thread::sleep(POLL),
                Err(why) if self.ending.is_draining() => return Err(why),
                Err(why) => {
                    warn!(receiver = %self.recipient.name, "cannot notify: {why}; {}", why.help);
                    self.measure(|all| all.is_failing = true);
                    restart_at = Instant::now() + RESTART_WAIT;
                }
            }
        }
        Ok(())
    }

    fn check_patience(&mut self) -> Result<()> {
        if !self.ending.is_draining() {
            return Ok(());
        }
        let waited = self.drain_moved_at.get_or_insert_with(Instant::now).elapsed();
        let why = match &self.last_failure {
            Some(why) if waited > DRAIN_PATIENCE => why.clone(),
            None if waited > IDLE_DRAIN_PATIENCE => {
                Error::new("its events cannot be read", "check that the brokers are up")
            }
            _ => return Ok(()),
        };
        Err(Error::new(
            format!("cannot notify the receiver {:?}: {why}", self.recipient.name),
            format!("{}; the next run sends what is left", why.help),
        ))
    }

    /// Delivers for as long as `turn` lasts, and returns whether it has drained.
    fn serve(&mut self, turn: Turn) -> Result<bool> {
        if !self.outlet.has_statuses()? {
            return Ok(false);
        }
        let (manner, now) = (self.recipient.sink.manner(), Instant::now());
        let (saved, starts) = self.feed.resume()?;
        let mut queue = Queue::new(self.recipient.routes.clone(), manner.is_chat, (saved.clone(), starts));
        // In this order, so that the event of whatever is recalled lies before `backlog`.
        queue.recall(self.outlet.statuses()?, now);
        let backlog = self.feed.ends()?;
        let repeat_at = manner.repeat.map(|_| now);
        let mut tenure = Tenure { queue, saved, save_at: now, release_at: now, repeat_at, ends: None };
        self.measure(|all| all.is_failing = self.failures > 0);

        while !self.ending.is_stopping() && self.feed.turn()? == turn {
            self.check_patience()?;
            if self.ending.is_draining() && tenure.ends.is_none() {
                self.outlet.await_statuses()?;
                tenure.ends = Some(self.feed.ends()?);
            }
            self.read(&mut tenure.queue)?;
            let is_last = tenure.ends.as_ref().is_some_and(|ends| tenure.queue.has_read(ends));
            if is_last || Instant::now() >= tenure.release_at {
                tenure.queue.release(|topic| self.outlet.status(topic), Instant::now());
                tenure.release_at = Instant::now() + RELEASE_INTERVAL;
            }
            // Before sending too: whoever comes after a crash must know that a held event may have gone out.
            self.save(&mut tenure);
            let pending = tenure.queue.waiting().len();
            self.measure(|all| all.pending = pending as u64);
            let is_repeat_due = tenure.repeat_at.is_some_and(|at| Instant::now() >= at);
            if pending == 0 && is_last && !is_repeat_due {
                return self.feed.save(&tenure.queue.bookmark()).map(|()| true);
            }
            if !self.may_send(&tenure.queue) {
                continue;
            }
            if pending > 0 && (is_last || tenure.queue.is_gathered(manner.lull, Instant::now())) {
                self.send(&mut tenure.queue);
                self.save(&mut tenure);
            } else if pending == 0 && is_repeat_due && tenure.queue.has_read(&backlog) {
                self.repeat(&mut tenure)?;
            }
        }
        Ok(false)
    }

    fn may_send(&self, queue: &Queue) -> bool {
        let now = Instant::now();
        now >= self.send_at && (now >= self.retry_at || !queue.is_all_refused())
    }

    fn read(&mut self, queue: &mut Queue) -> Result<()> {
        let may_send = self.may_send(queue) && self.recipient.sink.manner().lull.is_zero();
        let mut wait = if may_send && queue.waiting().len() > 0 { Duration::ZERO } else { POLL };
        for _ in 0..MAX_READ_AT_ONCE {
            if queue.is_full() {
                thread::sleep(wait);
                break;
            }
            match self.feed.fetch(std::mem::take(&mut wait))? {
                Fetched::Event(spot, logged) => queue.push(spot, *logged, Instant::now()),
                Fetched::Unreadable((partition, offset), why) => {
                    warn!(receiver = %self.recipient.name, "skipping offset {offset} of the events: {why}");
                    self.measure(|all| all.dropped += 1);
                    queue.advance([(partition, offset + 1)]);
                }
                Fetched::Nothing(positions) => {
                    queue.advance(positions);
                    break;
                }
            }
        }
        Ok(())
    }

    /// A failure stops no delivery. At worst, a restart repeats some.
    fn save(&self, tenure: &mut Tenure) {
        let bookmark = tenure.queue.bookmark();
        if bookmark == tenure.saved || Instant::now() < tenure.save_at {
            return;
        }
        match self.feed.save(&bookmark) {
            Ok(()) => tenure.saved = bookmark,
            Err(why) => {
                warn!(receiver = %self.recipient.name, "{why}");
                tenure.save_at = Instant::now() + RESTART_WAIT;
            }
        }
    }

    fn send(&mut self, queue: &mut Queue) {
        let batch = queue.next_batch(self.recipient.sink.manner().batch);
        let notices = self.dress(queue.waiting().take(batch.end).skip(batch.start).cloned().collect());
        let outcome = self.recipient.sink.send(&notices, wall_clock());
        let (dropped, why) = match &outcome {
            Ok(()) => {
                self.measure(|all| all.delivered += batch.len() as u64);
                (queue.taken(batch), self.last_failure.clone())
            }
            Err(Failure::Lasting(why)) => (queue.give_up(batch), Some(why.clone())),
            Err(Failure::Unexplained(why)) => (queue.refused(batch), Some(why.clone())),
            Err(Failure::Passing(..) | Failure::Misconfigured(_)) => {
                queue.start_from_front();
                (Vec::new(), None)
            }
        };
        if queue.is_all_refused() {
            queue.start_from_front();
        }
        self.measure(|all| all.dropped += dropped.len() as u64);
        if let Some(why) = why.filter(|_| !dropped.is_empty()) {
            let incidents: Vec<&str> = dropped.iter().map(|notice| notice.event.incident.as_str()).collect();
            let incidents = incidents.join(", ");
            warn!(receiver = %self.recipient.name, "giving up on the news of {incidents}: {why}; {}", why.help);
        }
        let is_over = outcome.is_ok() || !dropped.is_empty();
        self.conclude(outcome, is_over);
    }

    fn repeat(&mut self, tenure: &mut Tenure) -> Result<()> {
        let (mut statuses, now) = (self.outlet.statuses()?, wall_clock());
        let firing = tenure.queue.confirm(&statuses, Instant::now());
        statuses.retain(|status| now.0 - status.current_until().0 < STALE_STATUS_MILLIS);
        let is_watched = |notice: &Notice| statuses.iter().any(|status| status.topic == notice.event.topic);
        let firing = self.dress(firing.into_iter().filter(is_watched).collect());
        let outcome = self.recipient.sink.repeat(&firing, now);
        if let Err(Failure::Lasting(why)) = &outcome {
            warn!(receiver = %self.recipient.name, "cannot repeat what is firing: {why}; {}", why.help);
        }
        let is_over = matches!(outcome, Ok(()) | Err(Failure::Lasting(_)));
        self.conclude(outcome, is_over);
        if is_over {
            tenure.repeat_at = self.recipient.sink.manner().repeat.map(|interval| Instant::now() + interval);
        }
        Ok(())
    }

    /// Adds links, and takes out values that have been purged since the events were published.
    fn dress(&self, mut notices: Vec<Notice>) -> Vec<Notice> {
        for same_topic in notices.chunk_by_mut(|one, other| one.event.topic == other.event.topic) {
            let purges = self.outlet.status(&same_topic[0].event.topic).map(|status| status.purged).unwrap_or_default();
            for notice in same_topic {
                for event in notice.replaces.iter_mut().chain([&mut notice.event]) {
                    purges.iter().for_each(|purge| purge.redact(event));
                }
                let page = |base| format!("{base}/incidents/{}", url_escaped(&notice.event.incident));
                notice.link = self.recipient.external_url.as_ref().map(page);
            }
        }
        notices
    }

    /// Paces the next request, and says what is wrong unless this one `is_over` and done with.
    fn conclude(&mut self, outcome: Sent, is_over: bool) {
        let (name, has_failed, now) = (&self.recipient.name, outcome.is_err(), Instant::now());
        let backoff = FIRST_BACKOFF.saturating_mul(2_u32.saturating_pow(self.failures)).min(MAX_BACKOFF);
        let (failure, pause, needs_person) = match outcome {
            Err(Failure::Passing(why, asked)) => (Some(why), asked.unwrap_or(backoff), false),
            Err(Failure::Misconfigured(why)) => (Some(why), backoff, true),
            // A later notice may well be taken, so only a repeat of this request waits.
            Err(Failure::Unexplained(why)) if !is_over => (Some(why), Duration::ZERO, true),
            _ => (None, Duration::ZERO, false),
        };
        self.send_at = now + pause.max(self.recipient.sink.manner().gap);
        if let Some(why) = failure {
            if now >= self.remind_at || self.last_failure.as_ref().is_none_or(|last| last.cause != why.cause) {
                if needs_person {
                    error!(receiver = %name, "notifications are refused, and are kept to be sent again: {why}; {}", why.help);
                } else {
                    warn!(receiver = %name, "cannot deliver, and will keep trying: {why}; {}", why.help);
                }
                self.remind_at = now + REMINDER_INTERVAL;
            }
            (self.failures, self.last_failure, self.retry_at) =
                (self.failures.saturating_add(1), Some(why), now + backoff);
        } else {
            if self.last_failure.take().is_some() {
                info!(receiver = %name, "it answers again, after {} failed attempts", self.failures);
            }
            (self.failures, self.drain_moved_at, self.retry_at) = (0, None, now);
        }
        self.measure(|all| {
            all.failed_attempts += u64::from(has_failed);
            all.is_failing = self.failures > 0;
        });
    }

    fn measure(&self, change: impl FnOnce(&mut Deliveries)) {
        metrics::note_deliveries(&self.recipient.name, change);
    }
}
