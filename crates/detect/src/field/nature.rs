//! What kind of thing a field holds, which decides what counts as a change in it.

use super::{FieldBaseline, MONOTONICITY_STEPS, Monotonicity};
use crate::{
    clock::{DAY, Tick},
    labels::is_placeholder,
    series::{Series, Shift},
    statistic::Statistic::{self, *},
};
use topicdrift_config::FieldRules;
use topicdrift_model::Path;
use topicdrift_profile::{FieldStats, ValueType, naming};

/// A hint that whole numbers are codes, however many or close together they are.
const CODE_NAMES: [&str; 9] = ["category", "code", "flag", "id", "kind", "mode", "state", "status", "type"];
/// A hint that a field says who sent a record, or where from.
const SOURCE_WORDS: [&str; 24] = [
    "agent", "app", "browser", "build", "channel", "client", "country", "currency", "device", "env", "gateway",
    "market", "origin", "os", "platform", "producer", "provider", "region", "sdk", "service", "source", "tenant",
    "vendor", "version",
];
/// Codes are few, and this many numbers are readings on a scale.
const MEASUREMENT_VALUES: usize = 12;
/// So are numbers that all lie within this factor of each other.
const MEASUREMENT_RANGE: f64 = 1.2;
/// Only numbers whose size wanders this many times as much as it takes to matter move their other statistics with it.
const WIDE_WANDERING: f64 = 4.0;
/// A tight level must have been flat for this many points, and move by this many standard deviations and this share.
const TIGHT_POINTS: u32 = 16;
const TIGHT_DEVIATIONS: f64 = 6.0;
const LEAST_TIGHT_MOVE: f64 = 0.03;
/// Whoever raises `factor` past this wants no ticket for a smaller move.
const DEFAULT_FACTOR: f64 = 1.5;
/// A reading that was common anyway is stuck once it has this share.
const STUCK_SHARE: f32 = 0.9;

#[derive(Debug, Clone, Copy, Default)]
pub struct Nature {
    /// A counter, an id or an epoch time, which has no usual range.
    pub climbs: bool,
    /// Numbers on a scale, however few of them there are. One of them means no more than its neighbour.
    pub is_measurement: bool,
    /// The typical size of its numbers moves by nature.
    pub size_wanders: bool,
    /// Values join and leave it.
    pub is_open_set: bool,
    /// It has numbers, or texts that spell quantities.
    pub has_amounts: bool,
    /// Its numbers keep so close together that this move in their logarithm is far outside their spread.
    pub tight_spread: Option<f64>,
    /// Its arrays have all had one length, of two or more.
    pub has_fixed_length: bool,
    /// If its values may say who sent a record, the [`Criteria::dries_up_at`](crate::criteria::Criteria) of each.
    pub dries_up_at: Option<[f64; 2]>,
}

pub fn is_named_as_code(path: &Path) -> bool {
    naming::ends_with_one_of(path, &CODE_NAMES)
}

pub fn is_named_as_source(path: &Path) -> bool {
    naming::has_one_of(path, &SOURCE_WORDS, usize::MAX)
}

impl FieldBaseline {
    /// Whether its arrays usually all have one length, as coordinates do.
    pub(crate) fn has_fixed_length(&self) -> bool {
        self.usual(ArrayLength)
            .is_some_and(|usual| usual.shown >= 2.0 && usual.weight >= 400.0 && usual.scatter() < 1e-3)
    }

    pub(super) fn nature(&self, path: &Path, stats: &FieldStats, rules: &FieldRules, tick: &Tick) -> Nature {
        let mut nature = Nature {
            climbs: self.climbs(),
            is_open_set: self.values.has_overflowed() || !self.values.is_closed(),
            has_amounts: !stats.numbers.is_empty() || self.spells_quantities(path, stats, rules),
            ..Nature::default()
        };
        nature.has_fixed_length = !stats.arrays.is_empty() && self.has_fixed_length();
        let is_text = self.types[ValueType::String as usize] > 0;
        // Until a whole day has been seen, a source may only be going to sleep.
        if is_text
            && !nature.has_amounts
            && !tick.is_segment
            && tick.age >= DAY + DAY / 8
            && !self.reference.common_values.is_empty()
        {
            nature.dries_up_at = Some(if is_named_as_source(path) { [0.75, 0.9] } else { [0.9, f64::INFINITY] });
        }
        if nature.has_amounts && (!is_text || stats.numbers.is_empty()) {
            let (size, threshold) = (self.histories.series(Magnitude), rules.limits.factor.ln());
            nature.size_wanders = size.is_some_and(|size| size.wanders_beside(threshold * WIDE_WANDERING));
            nature.is_measurement = self.has_a_scale() && !self.is_identifier && !is_named_as_code(path);
            let spread = size.filter(|_| !tick.is_segment && !self.is_sensitive).and_then(tight_spread);
            nature.tight_spread = spread.filter(|spread| *spread < threshold / 1.1 && threshold <= DEFAULT_FACTOR.ln());
        }
        nature
    }

    /// Digits in text are a quantity, unless they are few, all of one length, or named as a code.
    fn spells_quantities(&self, path: &Path, stats: &FieldStats, rules: &FieldRules) -> bool {
        let are_varied = || {
            let has_decimals = stats.amounts().decimals.iter().any(|(places, _)| places > 0);
            let is_code = self.is_identifier || is_named_as_code(path) || self.reference.token_length().is_some();
            let has_lengths = self.histories.contains(Magnitude) || stats.text.lengths.table.len() > 2;
            !self.reference.is_set && (self.reference.follows_clock || (!is_code && (has_decimals || has_lengths)))
        };
        !stats.amounts().is_empty() && (rules.arithmetic || (self.builder.is_none() && are_varied()))
    }

    fn has_a_scale(&self) -> bool {
        let members = &self.values.members;
        if self.values.has_overflowed() || members.len() >= MEASUREMENT_VALUES {
            return true;
        }
        let numbers = members.iter().filter_map(|member| member.label.as_deref()?.parse::<f64>().ok());
        let sizes = numbers.clone().map(f64::abs);
        let (least, greatest) = (sizes.clone().fold(f64::MAX, f64::min), sizes.fold(0.0, f64::max));
        numbers.into_iter().any(|number| number.fract() != 0.0)
            || (least < greatest && greatest <= least * MEASUREMENT_RANGE)
    }

    pub(crate) fn climbs(&self) -> bool {
        let Monotonicity { steps, rises, .. } = self.monotonicity;
        self.is_identifier
            || self.reference.is_sequence
            || self.reference.follows_clock
            || (steps >= 6 && rises * 10 >= steps * 9)
    }

    pub(super) fn is_meaningless(&self, statistic: Statistic) -> bool {
        self.values.turnover.is_routine()
            && matches!(
                statistic,
                Value(_) | UnusualValue | Variety | Zero | FarAbove | FarBelow | Remote | Decimals(_)
            )
    }

    /// If the field has no other usual type, a rise in `kind` is only the recovery from another type's incident.
    fn knows_a_type_other_than(&self, kind: ValueType) -> bool {
        let is_usual = |other| self.usual(Type(other)).is_some_and(|usual| usual.value > 0.0);
        ValueType::ALL.into_iter().any(|other| other != kind && is_usual(other))
    }

    /// Whether one reading takes over where there were many, as when a sensor sticks, or a placeholder comes or goes.
    fn is_more_than_a_reading(&self, statistic: Statistic, shift: &Shift) -> bool {
        let shares = self.reference.common_values.iter().filter_map(|fingerprint| self.usual(Value(*fingerprint)));
        let label = if let Value(fingerprint) = statistic { self.values.label(fingerprint) } else { None };
        let is_stuck = shift.rising() && (statistic == UnusualValue || shift.to.value >= STUCK_SHARE);
        label.is_some_and(is_placeholder) || (is_stuck && shares.into_iter().all(|share| share.value < 0.5))
    }

    /// Whether a shift is worth reporting. Some are statistically real and yet mean nothing.
    pub(super) fn is_telling(&self, statistic: Statistic, shift: &Shift, nature: Nature, tick: &Tick) -> bool {
        let factor = (shift.to.get() - shift.from.get()).abs().exp();
        let share_of = if let Value(fingerprint) = statistic { fingerprint } else { self.top_unusual.0 };
        match statistic {
            // An hour runs from 23 back to 1, and two samples of a counter may lie any distance apart.
            Magnitude if self.values.turnover.is_routine() => factor >= 50.0,
            Magnitude if tick.is_comparison && nature.climbs => factor >= 500.0,
            _ if self.is_meaningless(statistic) => false,
            Value(_) | UnusualValue if self.values.is_one_of_several_versions(share_of) => false,
            Value(_) | UnusualValue if nature.is_measurement && !self.is_more_than_a_reading(statistic, shift) => false,
            // The bounds are fixed, and the numbers have long left them behind.
            FarAbove | FarBelow if nature.size_wanders => shift.from.value < 0.05,
            Missing => shift.rising() || !self.is_late,
            Type(kind) => shift.rising() && self.knows_a_type_other_than(kind),
            // A field that often strays from its patterns, such as a counter in hexadecimal, has none.
            NewPattern => shift.from.value < 0.1,
            Variety => shift.to.shown * 3.0 < shift.from.shown,
            UnusualValue => self.top_unusual.1 >= 2 || tick.stands_alone,
            Decimals(_) => shift.to.value.min(shift.from.value) < 0.03,
            _ => true,
        }
    }
}

/// How far a level must move to be far outside both the spread of single numbers and its own past.
fn tight_spread(size: &Series) -> Option<f64> {
    let usual = size.usual().filter(|_| size.running.points >= TIGHT_POINTS && !size.wanders())?;
    let reach = size.running.reach(0, true).max(size.running.reach(0, false));
    Some((TIGHT_DEVIATIONS * usual.scatter().max(reach)).max(LEAST_TIGHT_MOVE))
}

impl Monotonicity {
    pub(super) fn follow(&mut self, stats: &FieldStats) {
        if self.steps >= MONOTONICITY_STEPS {
            return;
        }
        let median = stats.amounts().histogram.quantile(0.5).map(|median| median as f32);
        if self.last.is_some() {
            self.steps += 1;
            self.rises += u32::from(median > self.last);
        }
        self.last = median.filter(|_| self.steps < MONOTONICITY_STEPS);
    }
}
