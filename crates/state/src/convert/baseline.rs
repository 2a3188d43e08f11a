//! Conversions of what was learned of a topic.

use std::collections::BTreeMap;

use super::{Convert, enums, reshaped, structs};
use crate::v2;
use topicdrift_detect::{
    Baseline,
    assertions::{Assertions, Watch},
    declared, field, landmarks, scope,
    series::{
        self, alarm, habit,
        point::{Figure, Point},
    },
    statistic, succession, topic, value_set, wire,
};

structs! {
    Baseline => Baseline { layout, whole, segments, topic, assertions, declared, wire, expired }
    scope::Scope => Scope { fields, messages }
    topic::TopicBaseline => TopicBaseline { undecodable, volume, over_limit_for }
    Watch => Watch { is_broken, clean_blocks, breaks, carried; violations }

    field::FieldBaseline => FieldBaseline {
        parent, types, present, last_new_key, is_late, is_identifier, values, landmarks, notes, histories, trend,
        upstart, regime, has_drifted, is_sensitive, absent_since,
    }
    field::Trend => Trend { last, steps, rises }
    field::regime::Regime => Regime { gathering, complete, is_accepted }
    landmarks::Landmarks => Landmarks {
        habitual, is_set, respellings, is_unique, shapes, fences, long_length, length_cap, follows_clock, is_sequence,
    }
    landmarks::Notes => Notes { values, records, repeats, too_many, counts, text, numbers, fractional, near_clock }
    value_set::ValueSet => ValueSet { members, total, last_growth, overflowed, is_relearning, succession }
    value_set::Member => Member { fingerprint, count, label, probation, was_news, joined_in }
    value_set::Arrival => Arrival { after, block, first }
    succession::Succession => Succession { generation, turnovers }

    series::Series => Series {
        habit, recent, carried, onset, excursion, alarm, episodes, absence, displacement, settling, past, blocks,
    }
    habit::Habit => Habit { centre, points, spreads }
    habit::Spread => Spread { runs, mean, variance, noise, low, high }
    series::Onset => Onset { block, first, rising, gap }
    series::Excursion => Excursion { rising, habit, logged }
    alarm::Alarm => Alarm { rising, since, raised_in, level, range, points, is_recurrence, calm, calm_points }
    alarm::Episode => Episode { raised_in, level, points }
    series::Streak => Streak { now, points, longest, is_inherited }
    series::regime::Settling => Settling { rising, leeway }

    declared::Declared => Declared { lineages, announced, new_types }
    declared::Lineage => Lineage { in_force, known, departures, latest_change, tenure, returns }
    declared::Departure => Departure { normal, reported, awaits_decision }
    declared::Tenure => Tenure { records, among, absent_records, absent_blocks }

    wire::WireBaseline => WireBaseline { formats, block, legibility, has_captured, snapshot }
    wire::Standing => Standing { is_usual, last_block, reports, is_gone }
    wire::Legibility => Legibility { has_read_any, unread, reason }
}

enums! {
    field::History => History { Perfect { value, weight, points }, Series(series) }
    statistic::Statistic => Statistic {
        Missing, Null, Empty, Type(of), Garbled, Look(look), OddShape, Value(fingerprint), Upstart, Respelled, Repeats,
        Variety, Magnitude, Negative, Zero, FarAbove, FarBelow, Decimals(places), TextLength, Pile, Longer(length),
        ArrayLength, Lag, Undecodable, Volume,
    }
    statistic::Look => Look { Numeric, Date, Uuid, Upper, Lower, Padded, Zoned, NotAscii }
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
