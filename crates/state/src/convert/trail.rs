//! Conversions of the paper trail's state, and of daily profiles.

use super::{Convert, enums, reshaped, structs};
use crate::v2;
use topicdrift_decode::Number;
use topicdrift_profile::sketch::HyperLogLog;
use topicdrift_trail::{
    DailyProfile, Declared, Entry, First, Period, Sighting, Trail, calendar, ledger, schedule, summary,
};

structs! {
    Trail => Trail { ledger, calendar, schedule; is_off }
    schedule::Schedule => Schedule { began_at, records_at, profiles_at, spent }

    ledger::Ledger => Ledger { fields, next_number, written_numbers, withdrawn, renamed, days, blocks, provisional, news }
    ledger::Known => Known { entry, longest, is_provisional, seen_on }
    Entry => Entry { number, segment, segment_by, subdivided_by, part, path, data_type, declared }
    Declared => DeclaredColumn { length, precision, scale, code_page, nullable, lineage, of_table }
    ledger::Page => Page { written, unwritten, touched_in }
    Sighting => Sighting { first, last, longest, shortest }
    First => First { at, schema_id }

    calendar::Calendar => Calendar { days, weeks, finished, stored, present, blocks; sample_rate, salt }
    calendar::OpenDay => OpenDay { summary, touched_in, has_changed }
    calendar::Stored => StoredProfile { period, messages, written_on }
    DailyProfile => DailyProfile { period, report }

    summary::Summary => Summary {
        messages, tombstones, undecodable, deletes, sample_rate, formats, signatures, segment_by, maps, fields,
    }
    summary::Field => SummaryField {
        missing, nulls, types, texts, arrays, bins, most_decimals, range, is_sensitive, parent_objects, parent, values,
    }
    summary::LengthSummary => LengthSummary { count, traits, sum, shortest, longest }
    summary::Values => SummaryValues { total, exact, many }
}

enums! {
    schedule::News => News { None, Detail, Notable, Urgent }
    Period => Period { Day(day), Week(monday) }
}

reshaped! {
    impl for Number => v2::Bound {
        |number| match *number {
            Number::Whole(whole) => v2::Bound::Whole(whole),
            Number::Real(real) => v2::Bound::Real(real),
        },
        |bound| match bound {
            v2::Bound::Whole(whole) => Number::Whole(whole),
            v2::Bound::Real(real) => Number::Real(real),
        },
    }
    impl for HyperLogLog => Box<[u8]> { |sketch| sketch.0.clone(), |registers| HyperLogLog(registers) }
}
