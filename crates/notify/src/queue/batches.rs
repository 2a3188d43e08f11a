//! Which waiting notifications go in the next request, and what becomes of those that are refused with no clear reason.
//!
//! A 400 can mean a bad message or a wrong key, and only the receiver's behaviour tells which. So a refused notification is
//! kept, and later ones are tried past it. If they are all refused, the fault is in our settings and nothing is lost.
//! If one is taken, the fault was in the message, which then must not hold up the rest.

use std::ops::Range;

use super::{Notification, Outbox, key_of};

/// Both counts are of notifications at the front of the queue.
#[derive(Default)]
pub struct Refusals {
    /// Those refused since the receiver last took anything.
    in_doubt: usize,
    /// Those that a later notification has passed. They get one more attempt, in case the receiver was mended just then.
    overtaken: usize,
    /// The front is tried before each later batch, so that after a repair the notifications still arrive in order.
    has_just_tried_front: bool,
}

impl Outbox {
    /// The positions in `waiting` of up to `most` notifications to send next.
    pub fn next_batch(&self, most: usize) -> Range<usize> {
        let (Refusals { in_doubt, overtaken, has_just_tried_front }, all) = (&self.refusals, self.waiting.len());
        let wanted = match (*overtaken, *in_doubt) {
            (0, 0) => 0..all,
            (0, in_doubt) if *has_just_tried_front && in_doubt < all => in_doubt..all,
            (0, count) | (count, _) => 0..count,
        };
        wanted.start..wanted.end.min(wanted.start + most)
    }

    /// Whether everything that waits has been refused, so that there is no hurry to try again.
    pub fn is_all_refused(&self) -> bool {
        self.refusals.in_doubt == self.waiting.len()
    }

    /// Notes that the next attempt will come after a pause, in which the receiver may be mended.
    pub fn start_from_front(&mut self) {
        self.refusals.has_just_tried_front = false;
    }

    /// Removes a batch that the receiver took. Returns the refused notifications that it makes obsolete, which are removed too.
    pub fn taken(&mut self, batch: Range<usize>) -> Vec<Notification> {
        let incidents: Vec<_> =
            self.waiting.drain(batch.clone()).map(|each| key_of(&each.notification.event)).collect();
        // An incident's start must not be sent after its end.
        let passed = self.waiting.drain(..batch.start);
        let (obsolete, kept): (Vec<_>, Vec<_>) =
            passed.partition(|each| incidents.contains(&key_of(&each.notification.event)));
        let overtaken = kept.len() + self.refusals.overtaken.saturating_sub(batch.len());
        self.refusals = Refusals { overtaken, ..Refusals::default() };
        kept.into_iter().rev().for_each(|each| self.waiting.push_front(each));
        obsolete.into_iter().map(|each| each.notification).collect()
    }

    /// Notes a refusal with no clear reason. Returns the notifications that are given up, if this was their last attempt.
    pub fn refused(&mut self, batch: Range<usize>) -> Vec<Notification> {
        if self.refusals.overtaken > 0 {
            return self.give_up(batch);
        }
        self.refusals.in_doubt = self.refusals.in_doubt.max(batch.end);
        self.refusals.has_just_tried_front = batch.start == 0;
        Vec::new()
    }

    pub fn give_up(&mut self, batch: Range<usize>) -> Vec<Notification> {
        let Refusals { in_doubt, overtaken, .. } = &mut self.refusals;
        for count in [in_doubt, overtaken] {
            *count -= batch.end.min(*count).saturating_sub(batch.start);
        }
        self.waiting.drain(batch).map(|each| each.notification).collect()
    }
}
