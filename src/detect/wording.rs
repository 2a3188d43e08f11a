//! Turns a moved statistic into a finding: its kind, a sentence, and the figures before and after.

use serde_json::{Map, Value};

use super::{
    Context, Finding, Probe, Source,
    criteria::LEAP,
    field::FieldBaseline,
    finding::rank,
    series::Shift,
    spelling::{amount, percent, quoted, rounded, times},
    statistic::{self, Look, Statistic},
    value_set::NewValue,
};
use crate::{
    model::{FieldId, Kind, Severity},
    profile::{FieldStats, ValueType, naming, text},
};

/// A number under one of these names is a code, and a new one is news. Any other is a quantity.
const CODE_NAMES: [&str; 10] = ["category", "code", "flag", "id", "kind", "mode", "state", "status", "type", "version"];
const MAX_VALUES_NAMED: usize = 5;

/// The field that a finding is about.
pub struct Subject<'a> {
    pub id: &'a FieldId,
    pub segment: Option<&'a str>,
    pub stats: &'a FieldStats,
    pub baseline: &'a FieldBaseline,
    pub context: &'a Context<'a>,
}

impl Subject<'_> {
    pub fn shift(&self, statistic: Statistic, shift: &Shift) -> Finding {
        let (segment, salt) = (self.segment.map(str::to_owned), self.context.salt);
        let source = Source::Series { segment: segment.clone(), statistic };
        let since = shift.onset.map_or(self.context.tick.block, |onset| onset.block);
        let blank = Finding::new(Kind::NumericShifted, Some(self.id.clone()), source, since, String::new());
        let mut finding =
            if statistic.is_rate() { self.rate(statistic, shift, blank) } else { self.level(statistic, shift, blank) };
        if shift.recurring {
            finding.summary.push_str(", as it has at this time before");
        }
        let (landmarks, lengths) = (&self.baseline.landmarks, &self.stats.text.lengths);
        let probed = match statistic {
            Statistic::Upstart => statistic::upstart(self.stats, landmarks, salt)
                .map(|value| Statistic::Value(salt.fingerprint(value.hash))),
            Statistic::Pile => Some(Statistic::Longer(lengths.longest.saturating_sub(1))),
            _ => None,
        };
        let mut probe =
            Probe { segment: segment.clone(), ..Probe::rate(self.id, probed.unwrap_or(statistic), shift.rising()) };
        if !statistic.is_rate() {
            let is_clear = matches!(finding.kind, Kind::UnitChanged | Kind::TimeShifted);
            probe.cut = is_clear.then(|| shift.from.get().midpoint(shift.to.get()));
        }
        let latest = statistic.read(self.stats, landmarks, salt);
        let overall_gap = latest
            .map_or(0.0, |latest| (latest.figure.get() - shift.from.get()) * if shift.rising() { 1.0 } else { -1.0 });
        let first_seen = shift.onset.and_then(|onset| onset.first).or_else(|| latest?.first(shift.rising()));
        Finding {
            severity: shift.severity,
            again: shift.again,
            probe: Some(probe),
            segment,
            first_seen,
            overall_gap,
            ..finding
        }
    }

    fn rate(&self, statistic: Statistic, shift: &Shift, blank: Finding) -> Finding {
        let (before, now) = (shift.from.get(), shift.to.get());
        let plain = |kind: Kind, figure: &str, what: &str| {
            let summary = format!("{} of values {what} (was {})", percent(now), percent(before));
            Finding { kind, rank: rank(kind), summary, ..blank.clone() }.with_figure(
                figure,
                rounded(before),
                rounded(now),
            )
        };
        let outranking = |kind: Kind, finding: Finding| Finding { rank: rank(kind) - 1, ..finding };
        let lengths = &self.stats.text.lengths;
        let commonest = self
            .stats
            .values
            .common
            .first()
            .map_or(0.0, |value| value.tally.count as f64 / self.stats.values.total as f64);
        match statistic {
            // Duplicates that are all one value are a placeholder.
            Statistic::Repeats if commonest >= 0.7 * now => self.rate(Statistic::Upstart, shift, blank),
            Statistic::Missing => {
                let (before, now) = (1.0 - before, 1.0 - now);
                let (kind, summary) = match shift.vanished {
                    true => {
                        (Kind::FieldRemoved, format!("has disappeared: no record has it (was in {})", percent(before)))
                    }
                    false => (
                        Kind::PresenceShifted,
                        format!("is now present in {} of records (was {})", percent(now), percent(before)),
                    ),
                };
                Finding { kind, rank: rank(kind), summary, ..blank }.with_figure(
                    "presence",
                    rounded(before),
                    rounded(now),
                )
            }
            Statistic::Null => plain(Kind::NullRateShifted, "null_rate", "are now null"),
            Statistic::Empty => plain(Kind::EmptyRateShifted, "empty_rate", "are now empty"),
            Statistic::Type(kind) => self.type_change(kind, blank),
            Statistic::Garbled => plain(Kind::EncodingChanged, "garbled_rate", "now hold mojibake or invalid UTF-8"),
            Statistic::Look(look) => {
                let (figure, what) = match look {
                    Look::Numeric => ("numeric_rate", "now parse as numbers"),
                    Look::Date => ("date_rate", "now parse as ISO 8601 dates"),
                    Look::Zoned => ("zoned_rate", "now state their time zone"),
                    Look::NotAscii => {
                        return plain(Kind::EncodingChanged, "non_ascii_rate", "now hold characters outside ASCII");
                    }
                    Look::Uuid => ("uuid_rate", "are now UUIDs"),
                    Look::Upper => ("upper_case_rate", "are now all in upper case"),
                    Look::Lower => ("lower_case_rate", "are now all in lower case"),
                    Look::Padded => ("padded_rate", "now begin or end with a space"),
                };
                let finding = plain(Kind::FormatChanged, figure, what);
                // A time that is cut down to its date also repeats.
                if look == Look::Zoned {
                    Finding { rank: rank(Kind::ContractViolated) + 1, ..finding }
                } else {
                    finding
                }
            }
            Statistic::OddShape => {
                let known = &self.baseline.landmarks.shapes;
                let odd = self
                    .stats
                    .text
                    .shapes
                    .iter()
                    .filter(|(shape, _)| !known.contains(shape))
                    .max_by_key(|(_, tally)| tally.count);
                let spell = |shape: Option<u64>| quoted(&text::spell_shape(shape.unwrap_or(0)));
                let (new, old) = (spell(odd.map(|(shape, _)| shape)), spell(known.first().copied()));
                let what =
                    format!("now have a new pattern, such as {new} in place of {old}, where a is letters and 9 digits");
                Finding { rank: rank(Kind::FormatChanged) + 1, ..plain(Kind::FormatChanged, "new_pattern_rate", &what) }
            }
            Statistic::Value(fingerprint) if shift.vanished => {
                let summary =
                    format!("no longer takes {} (was {} of values)", self.value_name(fingerprint), percent(before));
                Finding { summary, ..plain(Kind::ValueRemoved, "share", "") }
            }
            Statistic::Value(fingerprint) => self.takeover(
                plain(Kind::ValueMixShifted, "share", &format!("are now {}", self.value_name(fingerprint))),
                shift,
            ),
            Statistic::Upstart => {
                let leader = statistic::upstart(self.stats, &self.baseline.landmarks, self.context.salt);
                let name = self.value_name(leader.map_or(0, |value| self.context.salt.fingerprint(value.hash)));
                let summary = format!("{} of values are now {name} (was about {})", percent(now), percent(before));
                self.takeover(Finding { summary, ..plain(Kind::ValueMixShifted, "share", "") }, shift)
            }
            Statistic::Repeats => {
                plain(Kind::CardinalityShifted, "duplicate_rate", "now repeat an earlier one in their window")
            }
            Statistic::Respelled => Finding {
                rank: rank(Kind::EncodingChanged) + 1,
                ..plain(
                    Kind::FormatChanged,
                    "respelled_rate",
                    "are now usual values in another case or with other padding",
                )
            },
            Statistic::Negative => plain(Kind::NumericShifted, "negative_rate", "are now negative"),
            Statistic::Zero => plain(Kind::NumericShifted, "zero_rate", "are now zero"),
            Statistic::FarAbove | Statistic::FarBelow => {
                let fences = self.baseline.landmarks.fences.filter(|_| !self.stats.sensitive);
                let side = if statistic == Statistic::FarAbove { "above" } else { "below" };
                let bounds =
                    fences.map(|(low, high)| format!(", past {}", amount(if side == "above" { high } else { low })));
                let what = format!("are now far {side} their usual size{}", bounds.unwrap_or_default());
                match self.unit_of_outliers(statistic == Statistic::FarAbove) {
                    Some(factor) => {
                        let what = format!("are now about {}, as if in another unit", times(factor));
                        Finding { rank: rank(Kind::UnitChanged) + 1, ..plain(Kind::UnitChanged, "outlier_rate", &what) }
                            .with_figure("factor", 1.0, factor)
                    }
                    None => Finding {
                        rank: rank(Kind::NumericShifted) + 1,
                        ..plain(Kind::NumericShifted, "outlier_rate", &what)
                    },
                }
            }
            Statistic::Decimals(places) => {
                let what = if places == 0 {
                    "now have decimals".to_owned()
                } else {
                    format!("now have more than {places} decimal places")
                };
                let finding = plain(Kind::PrecisionChanged, "decimals_rate", &what);
                // Rounding also makes zeros and repeats, but scaling up by 100 loses decimals too.
                if !shift.rising() && self.growth() < LEAP * 2.0 {
                    Finding { rank: rank(Kind::UnitChanged) - 10 + places, ..finding }
                } else {
                    finding
                }
            }
            Statistic::Pile => {
                let what =
                    format!("are now exactly {} characters long and none is longer, as if cut off", lengths.longest);
                outranking(Kind::FormatChanged, plain(Kind::LengthShifted, "at_longest_rate", &what))
            }
            Statistic::Longer(cap) => {
                let what = format!(
                    "are now longer than {cap} characters, where they used to be cut off; the longest has {}",
                    lengths.longest
                );
                plain(Kind::LengthShifted, "longer_rate", &what)
            }
            _ => blank,
        }
    }

    /// One value that crowds out a varied field explains its new format, length and range too.
    fn takeover(&self, finding: Finding, shift: &Shift) -> Finding {
        let is_varied = !self.baseline.landmarks.is_set;
        match shift.to.value {
            _ if !shift.rising() => Finding { rank: finding.rank + 1, ..finding },
            0.9.. if is_varied => {
                Finding { kind: Kind::CardinalityShifted, rank: rank(Kind::ContractViolated) + 2, ..finding }
            }
            _ if self.stats.numbers.is_empty() => Finding {
                rank: rank(Kind::FormatChanged) - u8::from(shift.to.value > 0.5 || !is_varied) * 2 + 1,
                ..finding
            },
            _ => finding,
        }
    }

    fn value_name(&self, fingerprint: u64) -> String {
        let here =
            self.stats.values.common.iter().find(|value| self.context.salt.fingerprint(value.hash) == fingerprint);
        // A value of a varied field may be personal however often it repeats.
        let label = self.baseline.values.label(fingerprint).map(str::to_owned).or_else(|| {
            let label =
                here?.label.as_deref().map(str::to_owned).or_else(|| self.context.sample.spell(self.id, here?.hash))?;
            is_placeholder(&label).then_some(label)
        });
        label.filter(|_| !self.stats.sensitive).map_or("one particular value".to_owned(), |label| self.spelled(&label))
    }

    fn spelled(&self, label: &str) -> String {
        if self.baseline.types[ValueType::String as usize] > 0 || !self.stats.text.is_empty() {
            quoted(label)
        } else {
            label.to_owned()
        }
    }

    fn type_change(&self, kind: ValueType, blank: Finding) -> Finding {
        let shares = |counts: [u64; 6]| -> Vec<(&str, f64)> {
            let total: u64 = counts.iter().sum();
            ValueType::ALL
                .iter()
                .zip(counts)
                .filter(|(_, count)| *count > 0)
                .map(|(kind, count)| (kind.name(), count as f64 / total as f64))
                .collect()
        };
        let usual = ValueType::ALL
            .map(|kind| self.baseline.usual(Statistic::Type(kind)).map_or(0, |usual| (usual.get() * 1e9) as u64));
        let (before, now) = (shares(usual), shares(self.stats.types.map(|tally| tally.count)));
        let count = self.stats.of_type(kind).count;
        let parsing = self.stats.text.traits.select(|traits| traits & text::NUMERIC != 0).count;
        let aside = if kind == ValueType::String && parsing == count { ", all of which parse as numbers" } else { "" };
        let was: Vec<String> = before.iter().map(|(name, share)| format!("{} {name}", percent(*share))).collect();
        let share = percent(count as f64 / self.stats.filled().count.max(1) as f64);
        let summary =
            format!("{share} of values are now {}s{aside} (was {})", kind.name().trim_end_matches('s'), was.join(", "));
        let figure = |shares: &[(&str, f64)]| -> Map<String, Value> {
            shares.iter().map(|(name, share)| ((*name).to_owned(), rounded(*share).into())).collect()
        };
        Finding { kind: Kind::TypeChanged, rank: rank(Kind::TypeChanged), summary, ..blank }.with_figure(
            "types",
            figure(&before),
            figure(&now),
        )
    }

    pub fn new_values(&self, values: &[NewValue], is_discriminator: bool) -> Option<Finding> {
        let commonest = values.first()?;
        // Quoted numbers are a new type, and no new values.
        let is_quoted = !self.stats.text.is_empty()
            && self.baseline.usual(Statistic::Type(ValueType::String)).is_some_and(|usual| usual.value == 0.0);
        if is_quoted || self.stats.values.total == self.stats.of_type(ValueType::Boolean).count {
            return None;
        }
        let labels: Vec<&str> =
            values.iter().filter_map(|value| value.label.as_deref()).take(MAX_VALUES_NAMED).collect();
        let names: Vec<String> = labels.iter().map(|label| self.spelled(label)).collect();
        let (kind, noun) =
            if is_discriminator { (Kind::SegmentAdded, "event type") } else { (Kind::ValueAdded, "value") };
        let count = if values.len() == 1 { format!("a new {noun}") } else { format!("{} new {noun}s", values.len()) };
        let named = if names.is_empty() { String::new() } else { format!(", {},", names.join(", ")) };
        let share: f64 = values.iter().map(|value| value.share).sum();
        let summary = format!("has {count}{named} in {} of values (was in none)", percent(share.min(1.0)));
        let since = values.iter().map(|value| value.block).min()?;

        let is_code = self.stats.numbers.is_empty()
            || (self.stats.numbers.decimals.iter().all(|(places, _)| places == 0)
                && naming::ends_with_one_of(&self.id.path, &CODE_NAMES));
        let finding = Finding {
            again: true,
            severity: if is_code || is_discriminator { Severity::Ticket } else { Severity::Log },
            first_seen: values.iter().filter_map(|value| value.first).min(),
            probe: Some(Probe::rate(self.id, Statistic::Value(commonest.fingerprint), true)),
            ..Finding::new(kind, Some(self.id.clone()), Source::Addition, since, summary)
        };
        Some(finding.with_figure("share", 0.0, rounded(share.min(1.0))).with_figure(
            "new_values",
            Vec::<Value>::new(),
            labels,
        ))
    }
}

fn is_placeholder(label: &str) -> bool {
    const WORDS: [&str; 12] =
        ["default", "n/a", "na", "nan", "nil", "none", "null", "tbd", "test", "todo", "undefined", "unknown"];
    WORDS.contains(&label.trim().to_lowercase().as_str())
        || label == "-1"
        || ["1970-01-01", "1900-01-01", "0001-01-01", "9999-12-31"].iter().any(|date| label.starts_with(date))
        || label.bytes().all(|byte| b"09-.? ".contains(&byte))
}
