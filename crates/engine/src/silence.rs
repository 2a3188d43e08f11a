//! Silence, the one thing that is measured by the wall clock.

use topicdrift_config::TopicRules;
use topicdrift_detect::{Detector, Finding, duration};
use topicdrift_model::{Kind, Severity, Timestamp};

#[derive(Debug, Clone, Default)]
pub struct Silence {
    pub last_heard: Option<Timestamp>,
    /// The longest that the topic has gone between windows, in milliseconds of record time.
    pub longest_gap: i64,
    pub reported: Option<Severity>,
}

impl Silence {
    /// Returns whether this ends a silence that was reported.
    pub fn hear(&mut self, now: Timestamp) -> bool {
        self.last_heard = Some(now);
        self.reported.take().is_some()
    }

    pub fn note_gap(&mut self, millis: i64) {
        self.longest_gap = self.longest_gap.max(millis);
    }

    /// When `max_silence` runs out, unless it has already.
    pub fn pages_at(&self, rules: &TopicRules) -> Option<Timestamp> {
        Some(self.last_heard?.plus(rules.max_silence?)).filter(|_| self.reported < Some(Severity::Page))
    }

    /// The severity of the next report, the seconds that it takes, and the words for those.
    fn next_limit(&self, rules: &TopicRules, is_learning: bool) -> Option<(Severity, f64, &'static str)> {
        let usual = (self.longest_gap as f64 / 1000.0).max(rules.window.as_secs_f64());
        let limit = match rules.max_silence {
            Some(limit) => (Severity::Page, limit.as_secs_f64(), "`max_silence` is"),
            None if is_learning => return None,
            None => (Severity::Log, (3.0 * usual).max(300.0), "it usually speaks well within"),
        };
        (self.reported < Some(limit.0)).then_some(limit)
    }

    pub fn judge(&mut self, now: Timestamp, rules: &TopicRules, is_learning: bool, block: u64) -> Option<Finding> {
        let quiet = (now.0 - self.last_heard.get_or_insert(now).0) as f64 / 1000.0;
        let (severity, limit, bound) = self.next_limit(rules, is_learning)?;
        if quiet <= limit {
            return None;
        }
        self.reported = Some(severity);
        let summary = format!("no message has arrived for {} ({bound} {})", duration(quiet), duration(limit));
        let mut finding = Finding::new(Kind::TopicSilent, None, Detector::Silence, block, summary);
        (finding.severity, finding.owners) = (severity, rules.silence_owners());
        Some(finding.with_figure("silence_seconds", limit.round(), quiet.round()))
    }
}
