//! When a parked topic is worth a visit. Each visit reads the open block again, so the best time is a window's end.

use std::time::Duration;

use topicdrift_engine::Outlook;
use topicdrift_model::Timestamp;

/// An open block of up to this many offsets may be read again for the sake of a single new record.
pub const CHEAP_REREAD: i64 = 5_000;
/// While visits find a large window still open, the wait between them doubles, this many times.
const MAX_DOUBLINGS: u32 = 4;

#[derive(Debug, Clone, Copy, Default)]
pub struct Agenda {
    pub outlook: Outlook,
    /// When the open window should have closed.
    pub window_over_at: Timestamp,
    /// Until then, a lull is no reason to come.
    pub rested_at: Timestamp,
    /// The offsets that a visit must read again.
    pub reread: i64,
}

/// What the brokers say of a parked topic.
#[derive(Debug, Clone, Copy, Default)]
pub struct Growth {
    /// Offsets that no visit has read.
    pub unread: i64,
    pub has_unjudged: bool,
    /// When an end last moved, if one has since the last visit.
    pub grew_at: Option<Timestamp>,
    /// Every end has stood still for the grace period.
    pub is_quiet: bool,
}

impl Agenda {
    pub fn is_due(&self, growth: &Growth, now: Timestamp) -> bool {
        let Outlook { event_at, trail_at, silence, is_silent } = self.outlook;
        let falls_silent =
            silence.is_some_and(|(heard_at, limit)| now > growth.grew_at.unwrap_or(heard_at).plus(limit));
        if event_at.is_some_and(|then| now >= then) || falls_silent || (is_silent && growth.unread > 0) {
            return true;
        }
        if now >= self.window_over_at {
            return growth.has_unjudged || now >= trail_at;
        }
        // Reading again no more than is new keeps the total within twice the topic.
        let is_cheap = self.reread <= growth.unread.max(CHEAP_REREAD);
        is_cheap && (now >= trail_at || (growth.has_unjudged && growth.is_quiet && now >= self.rested_at))
    }
}

/// The end of the present window, or of a later one after `fruitless` visits in a row, which closed none.
pub fn window_over_at(now: Timestamp, window: Duration, fruitless: u32) -> Timestamp {
    let start = now.floor((window.as_millis() as i64).max(1));
    start.plus(window.saturating_mul(1 << fruitless.saturating_sub(1).min(MAX_DOUBLINGS)))
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: i64 = 60_000;

    /// The first minute at which a visit is due.
    fn first_due(agenda: Agenda, growth: Growth) -> Option<i64> {
        (0..2_000).find(|minute| agenda.is_due(&growth, Timestamp(minute * MINUTE)))
    }

    #[test]
    fn a_visit_waits_for_the_window_s_end_unless_it_is_cheap_or_cannot_wait() {
        let at = |minute| Timestamp(minute * MINUTE);
        let outlook = Outlook { trail_at: at(1_440), ..Outlook::default() };
        let small = Agenda { outlook, window_over_at: at(60), rested_at: at(5), reread: 100 };
        let large = Agenda { reread: 90_000, ..small };
        let busy = Growth { unread: 10, has_unjudged: true, grew_at: Some(at(2)), is_quiet: false };
        let (lull, nothing) = (Growth { is_quiet: true, ..busy }, Growth { is_quiet: true, ..Growth::default() });
        let with = |outlook| Agenda { outlook, ..large };
        let silence = Some((at(0), Duration::from_secs(600)));
        let cases = [
            ("nothing new", small, nothing, 1_440),
            ("busy", small, busy, 60),
            ("a lull", small, lull, 5),
            ("a lull, and much to read again", large, lull, 60),
            ("a lull, and as much that is new", large, Growth { unread: 90_000, ..lull }, 5),
            ("a profile, and much to read again", with(Outlook { trail_at: at(10), ..outlook }), nothing, 60),
            ("a mute ends", with(Outlook { event_at: Some(at(3)), ..outlook }), nothing, 3),
            ("silence", with(Outlook { silence, ..outlook }), nothing, 11),
            ("silence after unread records", with(Outlook { silence, ..outlook }), lull, 13),
            ("a silence ends", with(Outlook { is_silent: true, ..outlook }), busy, 0),
        ];
        for (name, agenda, growth, minute) in cases {
            assert_eq!(first_due(agenda, growth), Some(minute), "{name}");
        }
    }

    #[test]
    fn visits_that_close_no_window_grow_rarer_up_to_a_limit() {
        let minutes = [0, 1, 2, 3, 5, 40]
            .map(|fruitless| window_over_at(Timestamp(MINUTE), Duration::from_secs(300), fruitless).0 / MINUTE);
        assert_eq!(minutes, [5, 5, 10, 20, 80, 80]);
    }
}
