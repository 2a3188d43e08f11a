//! The baseline of one field: which statistics it has, and each one's series.

mod arithmetic;
mod digest;
mod portable;
pub mod regime;

pub use digest::{Category, Share, SuggestedRules, Trend};
pub use portable::PortableField;
use regime::Regime;

use super::{
    Context,
    clock::Tick,
    criteria::Criteria,
    reference::{ReferenceBuilder, ReferenceProfile},
    series::{Figure, Reading, Series, Shift},
    statistic::{self, Statistic, TextFormat},
    value_set::{NewValue, ValueSet},
};
use topicdrift_config::FieldRules;
use topicdrift_model::{FieldId, Timestamp};
use topicdrift_profile::{FieldStats, ValueType, naming};

/// Whether a number keeps rising, as a counter does, is decided over this many blocks.
const MONOTONICITY_STEPS: u32 = 24;

/// A rate that has never left 0 or 1 needs no series yet, only the size of its perfect record.
#[derive(Debug, Clone)]
pub enum History {
    Constant { value: f32, weight: f32, points: u32 },
    Series(Box<Series>),
}

#[derive(Debug, Clone, Default)]
pub struct FieldBaseline {
    pub parent: Option<FieldId>,
    /// Values seen of each type.
    pub types: [u64; 6],
    /// Values seen, null or not.
    pub present: u64,
    /// For an object: how many had been seen when it last gained a key that was not reported.
    pub last_new_key: u64,
    /// It appeared after its parent was known, so it may still be rolling out.
    pub is_late: bool,
    /// Its name says that its numbers identify things, so their size means nothing.
    pub is_identifier: bool,
    pub values: ValueSet,
    pub reference: ReferenceProfile,
    /// Collects the field's first values. It is dropped once it has built `reference`.
    pub builder: Option<Box<ReferenceBuilder>>,
    pub histories: Vec<(Statistic, History)>,
    pub monotonicity: Monotonicity,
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
    pub absent_since: Option<(Timestamp, u64)>,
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

    /// A field known from other event types, which this event type has lacked in all of its `objects` so far.
    pub fn missing_so_far(id: &FieldId, objects: u64) -> Self {
        let history = History::Constant { value: 1.0, weight: objects as f32, points: (objects / 8).min(1000) as u32 };
        Self { histories: vec![(Statistic::Missing, history)], ..Self::new(id, false) }
    }

    pub fn is_sensitive(&self) -> bool {
        self.is_sensitive
    }

    pub fn objects(&self) -> u64 {
        self.types[ValueType::Object as usize]
    }

    pub fn series_count(&self) -> usize {
        self.histories.iter().filter(|(_, history)| matches!(history, History::Series(_))).count()
    }

    fn history(&self, statistic: Statistic) -> Option<&History> {
        self.histories.iter().find(|(held, _)| *held == statistic).map(|(_, history)| history)
    }

    pub fn usual(&self, statistic: Statistic) -> Option<Figure> {
        match self.history(statistic)? {
            History::Constant { value, weight, .. } => Some(Figure::rate(*value, *weight)),
            History::Series(series) => series.usual(),
        }
    }

    pub fn is_drifting(&self, statistic: Statistic) -> bool {
        !self.is_meaningless(statistic)
            && matches!(self.history(statistic), Some(History::Series(series)) if series.is_drifting())
    }

    /// Whether it has begun to be missing or null more or less often than usual, reported or not.
    pub fn is_filling_drifting(&self) -> bool {
        let series = |statistic| self.history(statistic).and_then(History::series);
        [Statistic::Missing, Statistic::Null].into_iter().filter_map(series).any(Series::is_departing)
    }

    pub fn count_types(&mut self, stats: &FieldStats) {
        self.present += stats.present().count;
        self.types.iter_mut().zip(stats.types).for_each(|(count, tally)| *count += tally.count);
    }

    pub fn observe(
        &mut self,
        stats: &FieldStats,
        rules: &FieldRules,
        is_discriminator: bool,
        context: &Context<'_>,
        evidence: f64,
    ) -> Observations {
        let (tick, salt) = (&context.tick, context.salt);
        let mut seen = Observations::default();
        if stats.values.total > 0 {
            if self.reference.is_set && !tick.learning {
                self.reference.respellings.extend(self.values.respellings(&stats.values, salt));
            }
            seen.new_values = self.values.observe(&stats.values, salt, tick, is_discriminator);
            self.build_reference(stats, context);
            seen.new_values.retain(|value| {
                !self.values.turnover.is_routine() && !self.reference.respellings.contains(&value.fingerprint)
            });
        }
        if stats.sensitive && !self.is_sensitive {
            self.forget_values();
        }
        if stats.sensitive {
            self.values.forget_labels();
            seen.new_values.iter_mut().for_each(|value| value.label = None);
        }
        if !stats.numbers.is_empty() {
            self.monotonicity.follow(stats);
        }
        if rules.is_arithmetic_here && !tick.is_comparison {
            self.expect_numbers(stats);
        }
        let (climbs, mut cursor) = (self.climbs(), 0);
        for statistic in self.statistics(stats) {
            let Some(reading) = statistic.read(stats, &self.reference, salt) else { continue };
            let criteria = || Criteria::of(statistic, rules, &self.reference, climbs);
            // Statistics come in the same order each time.
            let held =
                (cursor..self.histories.len()).chain(0..cursor).find(|index| self.histories[*index].0 == statistic);
            let index = held.unwrap_or_else(|| {
                self.histories.push((statistic, History::new(statistic, reading.figure)));
                self.histories.len() - 1
            });
            cursor = index + 1;
            if let Some(shift) = self.histories[index].1.observe(reading, &criteria, tick, evidence) {
                seen.shifts.push((statistic, shift));
            }
        }
        seen.shifts.retain(|(statistic, shift)| self.is_telling(*statistic, shift, tick));
        self.follow_regime(stats, &seen, context);
        seen
    }

    fn build_reference(&mut self, stats: &FieldStats, context: &Context<'_>) {
        if let Some(builder) = &mut self.builder {
            builder.add(stats, context.salt);
            self.values.turnover.recognise_dates(&stats.values);
            if let Some(reference) = builder.build(context.tick.is_comparison) {
                (self.reference, self.builder) = (reference, None);
            }
        }
        let leader = statistic::top_unusual(stats, &self.reference, context.salt)
            .map_or(0, |value| context.salt.fingerprint(value.hash));
        self.top_unusual =
            (leader, if leader == self.top_unusual.0 { self.top_unusual.1.saturating_add(1) } else { 1 });
    }

    /// Whether the numbers are a counter, an id or an epoch time. Those have no usual range.
    fn climbs(&self) -> bool {
        let Monotonicity { steps, rises, .. } = self.monotonicity;
        self.is_identifier
            || self.reference.is_sequence
            || self.reference.follows_clock
            || (steps >= 6 && rises * 10 >= steps * 9)
    }

    fn statistics(&self, stats: &FieldStats) -> Vec<Statistic> {
        use Statistic::*;
        let reference = &self.reference;
        let mut list = Vec::with_capacity(48);
        list.extend(
            [Null, Empty, Garbled, ArrayLength].into_iter().chain(TextFormat::ALL[..3].iter().copied().map(Format)),
        );
        list.extend(self.parent.is_some().then_some(Missing));
        list.extend(ValueType::ALL.map(Type));
        if !stats.numbers.is_empty() {
            list.extend([Magnitude, Negative, Zero]);
        }
        if self.builder.is_some() || stats.values.total == 0 {
            return list;
        }
        list.extend(reference.common_values.iter().map(|fingerprint| Value(*fingerprint)).chain([UnusualValue]));
        list.extend(reference.is_unique.then_some(Repeats));
        list.extend(reference.is_set.then_some(Respelled));
        list.extend(reference.follows_clock.then_some(Lag));
        list.extend([FarAbove, FarBelow].into_iter().filter(|_| !self.climbs()));
        list.extend((!reference.shapes.is_empty()).then_some(NewPattern));
        list.extend(reference.long_length.and(Some(AtLongest)));
        list.extend(reference.length_cap.map(Longer));
        if !reference.is_set {
            // In a set, these follow from the mix of values.
            list.extend([Variety, TextLength]);
            list.extend(TextFormat::ALL[3..].iter().copied().map(Format));
        }
        if !stats.numbers.is_empty() && !reference.is_set {
            list.extend([0, 1, 2, 3, 4, 6].map(Decimals));
        }
        list
    }

    fn is_meaningless(&self, statistic: Statistic) -> bool {
        use Statistic::*;
        self.values.turnover.is_routine()
            && matches!(statistic, Value(_) | UnusualValue | Variety | Zero | FarAbove | FarBelow | Decimals(_))
    }

    /// If the field has no other usual type, a rise in `kind` is only the recovery from another type's incident.
    fn knows_a_type_other_than(&self, kind: ValueType) -> bool {
        let is_usual = |other| self.usual(Statistic::Type(other)).is_some_and(|usual| usual.value > 0.0);
        ValueType::ALL.into_iter().any(|other| other != kind && is_usual(other))
    }

    /// Whether a shift is worth reporting. Some are statistically real and yet mean nothing.
    fn is_telling(&self, statistic: Statistic, shift: &Shift, tick: &Tick) -> bool {
        let factor = (shift.to.get() - shift.from.get()).abs().exp();
        match statistic {
            // An hour runs from 23 back to 1, and two samples of a counter may lie any distance apart.
            Statistic::Magnitude if self.values.turnover.is_routine() => factor >= 50.0,
            Statistic::Magnitude if tick.is_comparison && self.climbs() => factor >= 500.0,
            _ if self.is_meaningless(statistic) => false,
            Statistic::Missing => shift.rising() || !self.is_late,
            Statistic::Type(kind) => shift.rising() && self.knows_a_type_other_than(kind),
            // A field that often strays from its patterns, such as a counter in hexadecimal, has none.
            Statistic::NewPattern => shift.from.value < 0.1,
            Statistic::Variety => shift.to.shown * 3.0 < shift.from.shown,
            Statistic::UnusualValue => self.top_unusual.1 >= 2 || tick.stands_alone,
            Statistic::Decimals(_) => shift.to.value.min(shift.from.value) < 0.03,
            _ => true,
        }
    }
}

impl History {
    fn series(&self) -> Option<&Series> {
        if let Self::Series(series) = self { Some(series) } else { None }
    }

    fn new(statistic: Statistic, first: Figure) -> Self {
        match first.value {
            value @ (0.0 | 1.0) if statistic.is_rate() => Self::Constant { value, weight: 0.0, points: 0 },
            _ => Self::Series(Box::default()),
        }
    }

    fn observe(
        &mut self,
        reading: Reading,
        criteria: &dyn Fn() -> Criteria,
        tick: &Tick,
        evidence: f64,
    ) -> Option<Shift> {
        match self {
            Self::Constant { value, weight, points } if reading.figure.value == *value => {
                // As many points as a series would have made of these readings.
                *weight += reading.figure.weight;
                *points = (*points + 1).min((*weight / tick.min_point_weight.max(1.0)).ceil() as u32);
                None
            }
            Self::Constant { value, weight, points } => {
                *self = Self::Series(Box::new(
                    Series::after(Figure::rate(*value, *weight), *points).with_steady_past(tick.block),
                ));
                self.observe(reading, criteria, tick, evidence)
            }
            Self::Series(series) => series.observe(reading, &criteria(), tick, evidence),
        }
    }
}

impl Monotonicity {
    fn follow(&mut self, stats: &FieldStats) {
        if self.steps >= MONOTONICITY_STEPS {
            return;
        }
        let median = stats.numbers.histogram.quantile(0.5).map(|median| median as f32);
        if self.last.is_some() {
            self.steps += 1;
            self.rises += u32::from(median > self.last);
        }
        self.last = median.filter(|_| self.steps < MONOTONICITY_STEPS);
    }
}
