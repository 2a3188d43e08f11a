//! The baseline of one field: which statistics it has, and each one's series.

mod arithmetic;
mod digest;
mod documents;
pub mod histories;
mod nature;
mod portable;
pub mod regime;
pub mod timing;

pub use digest::{Category, Share, SuggestedRules, Trend};
use histories::{Histories, History};
pub use nature::{Nature, is_named_as_code, is_named_as_source};
pub use portable::PortableField;
use regime::Regime;
use timing::Timing;

use super::{
    Context, LEARNING_MESSAGES, LEARNING_WINDOWS,
    criteria::Criteria,
    reference::{ReferenceBuilder, ReferenceProfile},
    series::{Figure, Series, Shift},
    statistic::{self, Statistic, TextFormat},
    units,
    value_set::{NewValue, ValueSet},
};
use topicdrift_config::FieldRules;
use topicdrift_model::{FieldId, Severity, Step, Timestamp};
use topicdrift_profile::{FieldStats, ValueType, naming};

/// Whether a number keeps rising, as a counter does, is decided over this many blocks.
const MONOTONICITY_STEPS: u32 = 24;

#[derive(Debug, Clone, Default)]
pub struct FieldBaseline {
    pub parent: Option<FieldId>,
    /// Values seen of each type.
    pub types: [u64; 6],
    /// Values seen, null or not.
    pub present: u64,
    /// Texts that were looked into.
    pub documents: u64,
    /// For an object: how many had been seen when it last gained a key that was not reported.
    pub last_new_key: u64,
    /// It appeared after its parent was known, so it may still be rolling out.
    pub is_late: bool,
    /// It appeared in very few records, and has not become regular since.
    pub is_stray: bool,
    /// Its name says that its numbers identify things, so their size means nothing.
    pub is_identifier: bool,
    pub values: ValueSet,
    pub reference: ReferenceProfile,
    /// Collects the field's first values. It is dropped once it has built `reference`.
    pub builder: Option<Box<ReferenceBuilder>>,
    pub histories: Histories,
    pub monotonicity: Monotonicity,
    /// Only for a field of times.
    pub timing: Option<Box<Timing>>,
    /// The fingerprint of the commonest unusual value, and for how many blocks in a row it has been that.
    pub top_unusual: (u64, u32),
    /// Present only while the field's values drift, and just after the drift was accepted.
    pub regime: Option<Box<Regime>>,
    /// Its values have raised a ticket at some time.
    pub has_drifted: bool,
    /// Its values were withheld at some time.
    pub is_sensitive: bool,
    /// The end time and the number of the first block in its current absence. It is tracked only in the topic's totals,
    /// and for the root of each event type.
    pub absent_since: Option<Box<(Timestamp, u64)>>,
}

/// Counts how often the median rose from one block to the next.
#[derive(Debug, Clone, Copy, Default)]
pub struct Monotonicity {
    pub last: Option<f32>,
    pub steps: u32,
    pub rises: u32,
}

/// What one block showed of one field.
#[derive(Debug, Default)]
pub struct Observations {
    pub shifts: Vec<(Statistic, Shift)>,
    pub new_values: Vec<NewValue>,
}

impl FieldBaseline {
    pub fn new(id: &FieldId, is_late: bool) -> Self {
        let is_identifier =
            naming::ends_with_one_of(&id.path, &["id", "ids", "key", "no", "number", "offset", "seq", "sequence"]);
        Self { parent: id.parent(), is_late, is_identifier, builder: Some(Box::default()), ..Self::default() }
    }

    /// A known field that is to be learned again.
    pub fn relearning(id: &FieldId) -> Self {
        Self { values: ValueSet::relearning(), ..Self::new(id, false) }
    }

    /// For a field known from other event types, which this event type has lacked in all of its `objects` so far.
    pub fn note_missing_so_far(&mut self, objects: u64) {
        let history = History::constant(true, objects as f32, (objects / 8).min(1000) as u32);
        self.histories.insert(Statistic::Missing, history);
    }

    pub fn is_sensitive(&self) -> bool {
        self.is_sensitive
    }

    pub fn objects(&self) -> u64 {
        self.types[ValueType::Object as usize] + if self.is_of_documents() { self.documents } else { 0 }
    }

    pub fn usual(&self, statistic: Statistic) -> Option<Figure> {
        self.histories.usual(statistic)
    }

    pub fn is_drifting(&self, statistic: Statistic) -> bool {
        !self.is_meaningless(statistic) && self.histories.series(statistic).is_some_and(Series::is_drifting)
    }

    /// Whether it has begun to be missing or null more or less often than usual, reported or not.
    pub fn is_filling_drifting(&self) -> bool {
        let series = |statistic| self.histories.series(statistic);
        [Statistic::Missing, Statistic::Null].into_iter().filter_map(series).any(Series::is_departing)
    }

    pub fn count_types(&mut self, stats: &FieldStats) {
        self.documents += stats.documents.count;
        self.present += stats.nulls.count + stats.types.iter().map(|tally| tally.count).sum::<u64>();
        self.types.iter_mut().zip(&stats.types).for_each(|(count, tally)| *count += tally.count);
    }

    pub fn observe(
        &mut self,
        (id, stats): (&FieldId, &FieldStats),
        rules: &FieldRules,
        is_discriminator: bool,
        context: &Context<'_>,
        evidence: f64,
    ) -> Observations {
        let (tick, salt) = (&context.tick, context.salt);
        let mut seen = Observations::default();
        let is_of_documents = self.has_documents(stats);
        if stats.values.total > 0 && !is_of_documents {
            if self.reference.is_set && !tick.learning {
                self.reference.respellings.extend(self.values.respellings(&stats.values, salt));
            }
            let kept = &self.reference.common_values;
            seen.new_values = self.values.observe(stats, kept, salt, tick, is_discriminator);
            self.build_reference((id, stats), context);
            seen.new_values.retain(|value| !self.reference.respellings.contains(&value.fingerprint));
        }
        if stats.sensitive && !self.is_sensitive {
            self.forget_values();
        }
        if stats.sensitive || stats.may_hold_fields() {
            self.values.forget_labels();
            seen.new_values.iter_mut().for_each(|value| value.label = None);
        }
        if !stats.amounts().is_empty() {
            self.monotonicity.follow(stats);
        }
        if rules.is_arithmetic_here && !tick.is_comparison {
            self.expect_numbers(stats);
        }
        let has_repeated = self.follow_repeated_key(stats, tick);
        let frozen = self.follow_times(stats, tick);
        let (nature, reference) = (self.nature(&id.path, stats, rules, tick), &self.reference);
        for_each_statistic(
            stats,
            (self.builder.is_none() && !is_of_documents).then_some(reference),
            [self.parent.is_some(), is_of_documents, has_repeated],
            nature,
            |statistic| {
                let figure =
                    if statistic == Statistic::Frozen { frozen } else { statistic.figure(stats, reference, salt) };
                let Some(figure) = figure else { return };
                let first = &|rising| statistic.first_record(rising, stats, reference, salt);
                let criteria = || Criteria::of(statistic, rules, reference, nature);
                if let Some(shift) = self.histories.observe((statistic, figure), first, criteria, tick, evidence) {
                    seen.shifts.push((statistic, shift));
                }
            },
        );
        seen.shifts.retain(|(statistic, shift)| self.is_telling(*statistic, shift, nature, tick));
        // A position that comes or goes is a change in the length of its array. Only a line's cells are fields of their own.
        let is_position = || matches!(id.path.steps()[..], [_, .., Step::Position(_)]);
        seen.shifts.retain(|(statistic, _)| *statistic != Statistic::Missing || !is_position());
        // The bounds of outliers are fixed, so numbers that wander cross them by nature.
        let outliers = seen.shifts.iter_mut().filter(|(it, _)| matches!(it, Statistic::FarAbove | Statistic::FarBelow));
        outliers.filter(|_| nature.size_wanders).for_each(|(_, shift)| shift.step_error = None);
        if nature.climbs {
            self.pass_over_restart(&mut seen);
        }
        self.follow_regime(stats, &seen, context);
        self.is_late = self.is_late && (self.is_stray || !self.has_rolled_out());
        seen
    }

    /// Whether its presence has been flat for as long as a topic learns. A further rise is then news.
    fn has_rolled_out(&self) -> bool {
        let flat = self.histories.series(Statistic::Missing).filter(|it| !it.wanders() && !it.is_departing());
        flat.is_some_and(|series| {
            u64::from(series.running.points) >= LEARNING_WINDOWS
                && series.running.centre.weight >= LEARNING_MESSAGES as f32
        })
    }

    /// A counter that starts again is only logged, and is followed from there.
    fn pass_over_restart(&mut self, seen: &mut Observations) {
        let is_restart = |(statistic, shift): &&mut (Statistic, Shift)| {
            *statistic == Statistic::Magnitude && !shift.rising() && units::of_whole(shift).is_none()
        };
        if let Some((_, shift)) = seen.shifts.iter_mut().find(is_restart).filter(|_| !self.reference.follows_clock) {
            shift.severity = Severity::Log;
            self.accept(|statistic| statistic == Statistic::Magnitude, false);
        }
    }

    fn build_reference(&mut self, (id, stats): (&FieldId, &FieldStats), context: &Context<'_>) {
        let salt = context.salt;
        if let Some(builder) = &mut self.builder {
            builder.add(stats, salt);
            let labels = Vec::from_iter(stats.values.common.iter().filter_map(|value| value.label.as_deref()));
            self.values.turnover.recognise(&id.path, &labels, &stats.values);
            if let Some(reference) = builder.build(context.tick.is_comparison) {
                (self.reference, self.builder) = (reference, None);
            }
        }
        if self.values.has_overflowed() && !self.is_sensitive && !stats.sensitive {
            self.label_common_values((id, stats), context);
        }
        let leader =
            statistic::top_unusual(stats, &self.reference, salt).map_or(0, |value| salt.fingerprint(value.hash));
        self.top_unusual =
            (leader, if leader == self.top_unusual.0 { self.top_unusual.1.saturating_add(1) } else { 1 });
    }

    /// Keeps the spelling of a varied field's few common values, which cannot be looked up once they have gone.
    fn label_common_values(&mut self, (id, stats): (&FieldId, &FieldStats), context: &Context<'_>) {
        let before = self.values.members.len();
        self.values.members.retain(|member| self.reference.common_values.contains(&member.fingerprint));
        for fingerprint in &self.reference.common_values {
            let mut values = stats.values.common.iter().take_while(|_| !self.values.contains(*fingerprint));
            if let Some(value) = values.find(|value| context.salt.fingerprint(value.hash) == *fingerprint) {
                self.values.keep(*fingerprint, context.spell(id, value), context.tick.block);
            }
        }
        if self.values.members.len() != before {
            let labels = Vec::from_iter(self.values.members.iter().filter_map(|member| member.label.as_deref()));
            self.values.turnover.recognise(&id.path, &labels, &stats.values);
        }
    }
}

/// Visits the statistics that apply to a field in this block. Until it has a `reference`, those are the basic ones.
fn for_each_statistic(
    stats: &FieldStats,
    reference: Option<&ReferenceProfile>,
    [has_parent, is_of_documents, has_repeated]: [bool; 3],
    nature: Nature,
    mut visit: impl FnMut(Statistic),
) {
    use Statistic::*;
    let mut add = |applies: bool, statistics: &[Statistic]| {
        if applies {
            statistics.iter().copied().for_each(&mut visit);
        }
    };
    let has = |kind| stats.of_type(kind).count > 0;
    let (has_text, has_array, has_numbers) = (has(ValueType::String), has(ValueType::Array), nature.has_amounts);
    let formats = TextFormat::ALL.map(Format);
    add(true, &[Null]);
    add(has_text || has_array, &[Empty]);
    add(has_text, &[Garbled]);
    add(has_array || (is_of_documents && !stats.arrays.is_empty()), &[ArrayLength]);
    add(is_of_documents, &[Undecodable]);
    add(has_repeated, &[RepeatedKey]);
    add(has_text, &formats[..3]);
    add(has_parent, &[Missing]);
    add(ValueType::ALL.into_iter().any(has), &ValueType::ALL.map(Type));
    add(has_numbers, &[Magnitude, Negative, Zero]);

    add(stats.meanings.is_some(), &[Rounded, PlaceholderTime, Frozen]);
    let Some(reference) = reference.filter(|_| stats.values.total > 0) else { return };
    reference.common_values.iter().for_each(|fingerprint| add(true, &[Value(*fingerprint)]));
    add(true, &[UnusualValue]);
    add(reference.is_unique, &[Repeats]);
    add(reference.is_set, &[Respelled]);
    add(reference.follows_clock, &[Lag]);
    add(has_numbers && !nature.climbs, &[FarAbove, FarBelow]);
    add(has_numbers && !nature.climbs && !nature.size_wanders && !reference.is_set, &[Remote]);
    add(reference.usual_lags.is_some(), &[Untimely]);
    add(!reference.shapes.is_empty(), &[NewPattern]);
    add(reference.long_length.is_some(), &[AtLongest]);
    add(true, reference.length_cap.map(Longer).as_slice());
    add(true, reference.token_length().map(|full| Longer(full.saturating_sub(1))).as_slice());
    // So many places come from how a number is computed or written, whichever number it is.
    add(has_numbers && (!reference.is_set || nature.is_measurement), &[4, 6].map(Decimals));
    // In a set, these follow from the mix of values.
    if !reference.is_set {
        add(true, &[Variety]);
        add(has_text, &[TextLength]);
        add(has_text, &formats[3..]);
        add(has_numbers, &[0, 1, 2, 3].map(Decimals));
    }
}
