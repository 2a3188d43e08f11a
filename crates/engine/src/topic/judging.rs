//! Judges a block of windows: for good when it is complete, and against a copy of the baseline while it is open.

use super::{TopicEngine, width};
use topicdrift_detect::{
    BlockClock, Context,
    incident::{EventContext, Evidence},
};
use topicdrift_model::{Kind, Offsets, Severity, Span};
use topicdrift_profile::{Profile, find_lists};
use topicdrift_rules::{Rule, Test};
use topicdrift_trail::Day;

/// The end of a backlog is judged in one block of at least this many offsets, so that a rule that only some records
/// break is seen to be broken there.
const BACKLOG_TAIL: i64 = 200;

impl TopicEngine {
    /// Whether the open window is about to close, and may then page. It is a quick guess, by which a busy owner can choose
    /// which topic to serve first.
    pub fn may_page_soon(&self) -> bool {
        let may_be_broken = |rule: &Rule| match rule.test {
            Test::Required if rule.is_read_from_profile() => {
                self.block.profiler.may_lack(&rule.field, rule.segment.as_deref())
            }
            _ => !self.checker.is_kept(rule),
        };
        self.windows.has_waiting_records()
            && (self.rules.pages_for_drift()
                || self.rules.assertions.iter().any(|rule| rule.pages && may_be_broken(rule)))
    }

    pub(super) fn close_window(&mut self, window: Span, must_learn: bool) {
        let held_records = std::mem::take(&mut self.block.in_open_window) > 0;
        self.block.windows += u64::from(held_records);
        self.progress.windows += u64::from(held_records);
        if let Some(next) = self.windows.open().filter(|_| self.state.table_ends.is_none() && !self.is_in_slices()) {
            self.state.silence.note_gap(next.start.0.saturating_sub(window.start.0));
        }
        let messages = self.block.messages;
        if (self.state.clock.is_enough(messages) && !self.is_in_backlog_tail()) || (must_learn && messages > 0) {
            self.judge_and_learn(window);
        } else if self.windows.has_just_ended(window) {
            // A load may be let through on these records, and a trickle never has the lull that would judge them.
            self.preview(window, Severity::Ticket);
        } else if self.rules.can_page() {
            self.preview(window, Severity::Page);
        }
        self.mark_judged();
    }

    pub(super) fn mark_judged(&mut self) {
        self.windows.open().into_iter().for_each(|open| self.judge_volumes(open.start));
        self.block.trail.mark_judged();
        for (partition, offset) in self.windows.offsets() {
            let judged = self.state.judged_through.entry(partition).or_insert(offset);
            *judged = offset.max(*judged);
        }
        if self.rules.sample.is_some_and(|share| share < 1.0) || self.opacity().is_some() {
            self.state.judged_through.clone().into_iter().for_each(|(id, offset)| self.state.skip_to(id, offset));
        }
        self.state.holds.note_judged(&self.state.incidents, &self.state.judged_through);
    }

    fn judge_and_learn(&mut self, window: Span) {
        let (reached, violations) = (self.reached_by_block(), std::mem::take(&mut self.block.violations));
        let (is_slice, first_event) = (self.is_in_slices(), self.events.len());
        let (state, block) = (&mut self.state, &mut self.block);
        let mut profile = Profile { breaches: self.checker.breaches(), ..block.profiler.profile(&self.rules) };
        let (span, content) = block.extent(window, profile.copies);
        let (is_backlog, is_table) = (state.backlog_ends.is_some(), state.table_ends.is_some());
        let step = if is_table { BlockClock::pass } else { BlockClock::advance };
        let mut tick = step(&mut state.clock, span, width(&self.rules), content, is_backlog);
        // A run of slices would average over hours, and so hide how far the topic moves in minutes.
        tick.stands_alone |= is_slice;
        state.name_event_types(block, &self.rules, Some(&mut profile));
        if !is_slice {
            state.trail.close_block((&block.trail, &block.profiler), &profile, Day::of(window.start), &self.rules);
        }
        let context = Context {
            rules: &self.rules,
            tick,
            sample: block.profiler.sample(),
            salt: state.salt,
            windows: &block.starts,
        };
        let mut findings = match is_table {
            true => state.baseline.judge_table(&profile, &context),
            false => state.baseline.judge(&profile, &context, !is_slice),
        };
        let setting = EventContext { name: &self.name, rules: &self.rules, window, block: tick.block };
        if is_backlog {
            let is_last = self.windows.left_of_backlog().is_none();
            let evidence = Evidence::new(&state.baseline, &profile, block.profiler.sample(), state.salt);
            findings.retain(|finding| finding.severity == Severity::Page || finding.detector.is_rule());
            evidence.expect(findings.iter().filter_map(|finding| finding.predicate.as_ref()));
            let (broken, mended): (Vec<_>, Vec<_>) =
                findings.into_iter().partition(|finding| is_last && !evidence.has_mended(finding));
            mended.iter().for_each(|finding| state.holds.note_backlog(&self.name, finding, &reached));
            broken.iter().for_each(|finding| state.holds.forget_backlog(&self.name, finding));
            let reported = Vec::from_iter(broken.iter().map(|finding| finding.detector.clone()));
            self.events.extend(state.incidents.file(broken, &evidence, &setting));
            state.incidents.note_latest(&evidence, &context, (window, &state.clock));
            state.incidents.count_offenders(&mut self.events[first_event..], &evidence, &context, true);
            state.baseline.let_pass(&reported);
        } else {
            let evidence = Evidence::new(&state.baseline, &profile, block.profiler.sample(), state.salt);
            self.events.extend(state.incidents.review(&state.baseline, &findings, &setting));
            self.events.extend(state.incidents.file(findings, &evidence, &setting));
            state.incidents.note_latest(&evidence, &context, (window, &state.clock));
            state.incidents.count_offenders(&mut self.events[first_event..], &evidence, &context, true);
            state.holds.note_violations(&state.incidents, (&violations, &state.baseline.violations()), &reached);
        }
        self.apply_acceptances();
        let state = &mut self.state;
        state.baseline.expire(&profile, (&self.rules, &tick, state.salt), state.incidents.followed_fields());
        find_lists(&mut state.baseline.layout.lists, &profile, self.block.profiler.sample());
        if !state.baseline.layout.is_split() && (tick.block + 1).is_power_of_two() {
            state.baseline.seek_event_types(self.block.profiler.sample(), &self.rules, tick.learning);
        }
        state.resume_from.extend(self.windows.offsets());
        state.resume_window = self.windows.open().map(|open| open.start);
        self.checker.end_block(&self.rules, &mut state.seen, window.start);
        self.block.clear(&state.baseline.layout);
    }

    /// Judges the open block against a copy of the baseline, and opens incidents if a rule is broken or something is at
    /// least `least` severe.
    pub(super) fn preview(&mut self, window: Span, least: Severity) {
        let (reached, first_event) = (self.reached_by_block(), self.events.len());
        let (state, block) = (&mut self.state, &mut self.block);
        if !block.has_news || state.backlog_ends.is_some() || state.table_ends.is_some() {
            return;
        }
        block.has_news = least == Severity::Page;
        let mut profile = Profile { breaches: self.checker.breaches(), ..block.profiler.profile(&self.rules) };
        let (span, content) = block.extent(window, profile.copies);
        let mut clock = state.clock.clone();
        let tick = clock.advance(span, width(&self.rules), content, false);
        state.name_event_types(block, &self.rules, Some(&mut profile));
        let mut baseline = state.baseline.clone();
        let context = Context {
            rules: &self.rules,
            tick,
            sample: block.profiler.sample(),
            salt: state.salt,
            windows: &block.starts,
        };
        let mut findings = baseline.judge(&profile, &context, false);
        // Other logged moves can wait for the window to close, but a short snapshot may be all that comes for days.
        findings.retain(|finding| finding.severity > Severity::Log || finding.kind == Kind::SnapshotStarted);
        let evidence = Evidence::new(&baseline, &profile, block.profiler.sample(), state.salt);
        if findings.iter().any(|finding| finding.severity.max(Severity::Ticket) >= least || finding.detector.is_rule())
        {
            let setting = EventContext { name: &self.name, rules: &self.rules, window, block: tick.block };
            self.events.extend(state.incidents.file(findings, &evidence, &setting));
        }
        state.incidents.note_latest(&evidence, &context, (window, &clock));
        state.incidents.count_offenders(&mut self.events[first_event..], &evidence, &context, false);
        let before = std::mem::replace(&mut block.violations, baseline.violations());
        state.holds.note_violations(&state.incidents, (&before, &block.violations), &reached);
    }

    /// Where the open block ends, in each partition of which it has any records.
    fn reached_by_block(&self) -> Offsets {
        let mut offsets = self.windows.offsets();
        offsets.retain(|partition, offset| self.state.resume_from.get(partition) < Some(offset));
        offsets
    }

    fn is_in_backlog_tail(&self) -> bool {
        let is_near_end = self.windows.left_of_backlog().is_some_and(|left| left < BACKLOG_TAIL);
        self.state.backlog_ends.is_some() && is_near_end && self.rules.can_page()
    }
}
