//! Conversions of what was learned of a topic.

use std::collections::BTreeMap;

use super::{Convert, enums, reshaped, structs};
use crate::v2;
use topicdrift_detect::{
    Baseline,
    assertions::{Assertions, RuleState},
    declared, field, reference, scope,
    series::{
        self, alarm,
        point::{Figure, Point},
        running,
    },
    statistic, topic, turnover, value_set, wire,
};

structs! {
    Baseline => Baseline { layout, whole, segments, topic, assertions, declared, wire, expired }
    scope::Scope => Scope { fields, messages }
    topic::TopicBaseline => TopicBaseline { undecodable, volume, over_limit_for }
    RuleState => Watch { is_broken, clean_blocks, breaks, carried; violations }

    field::FieldBaseline => FieldBaseline {
        parent, types, present, last_new_key, is_late, is_identifier, values, reference = landmarks, builder = notes,
        histories, monotonicity = trend, top_unusual = upstart, regime, has_drifted, is_sensitive, absent_since,
    }
    field::Monotonicity => Trend { last, steps, rises }
    field::regime::Regime => Regime { gathering, complete, is_accepted }
    reference::ReferenceProfile => Landmarks {
        common_values = habitual, is_set, respellings, is_unique, shapes, fences, long_length, length_cap,
        follows_clock, is_sequence,
    }
    reference::ReferenceBuilder => Notes {
        values, records, repeats, too_many, counts, text, numbers, fractional, near_clock,
    }
    value_set::ValueSet => ValueSet { members, total, last_growth, overflowed, is_relearning, turnover = succession }
    value_set::KnownValue => Member { fingerprint, count, label, probation, was_news, joined_in }
    value_set::Arrival => Arrival { after, block, first }
    turnover::Turnover => Succession { generation, turnovers }

    series::Series => Series {
        running = habit, recent, carried, onset, excursion, alarm, episodes, absence, displacement, settling, past,
        blocks,
    }
    running::RunningStats => Habit { centre, points, spreads }
    running::Spread => Spread { runs, mean, variance, noise, low, high }
    series::Onset => Onset { block, first, rising, gap }
    series::Excursion => Excursion { rising, running = habit, logged }
    alarm::Alarm => Alarm { rising, since, raised_in, level, range, points, is_recurrence, calm, calm_points }
    alarm::Episode => Episode { raised_in, level, points }
    series::Streak => Streak { now, points, longest, is_inherited }
    series::regime::Settling => Settling { rising, leeway }

    declared::Declared => Declared { histories = lineages, announced, new_types }
    declared::SchemaHistory => Lineage { in_force, known, changed = departures, latest_change, usage = tenure, returns }
    declared::ChangedField => Departure { normal, reported, awaits_decision }
    declared::SchemaUsage => Tenure { records, among, absent_records, absent_blocks }

    wire::WireBaseline => WireBaseline { formats, block, readability = legibility, has_captured, snapshot }
    wire::FormatStatus => Standing { is_usual, last_block, reports, is_gone }
    wire::Readability => Legibility { has_read_any, unread, reason }
}

enums! {
    field::History => History { Constant = Perfect { value, weight, points }, Series(series) }
    statistic::Statistic => Statistic {
        Missing, Null, Empty, Type(of), Garbled, Format = Look(format), NewPattern = OddShape, Value(fingerprint),
        UnusualValue = Upstart, Respelled, Repeats, Variety, Magnitude, Negative, Zero, FarAbove, FarBelow,
        Decimals(places), TextLength, AtLongest = Pile, Longer(length), ArrayLength, Lag, Undecodable, Volume,
    }
    statistic::TextFormat => Look { Numeric, Date, Uuid, Upper, Lower, Padded, Zoned, NotAscii }
}

reshaped! {
    impl for Assertions => BTreeMap<String, v2::Watch> {
        |Assertions(watches)| watches.store(),
        |watches| Assertions(Convert::load(watches)),
    }
    impl for Figure => v2::Figure {
        |&Figure { value, weight, variance, shown }| [value, weight, variance, shown],
        |[value, weight, variance, shown]| Figure { value, weight, variance, shown },
    }
    impl for Point => v2::Point {
        |Point { figure, start }| (figure.store(), *start),
        |(figure, start)| Point { figure: Figure::load(figure), start },
    }
}
