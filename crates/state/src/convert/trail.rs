//! Conversions of the paper trail's state, and of daily profiles.

use super::{Convert, enums, structs};
use crate::v2;
use topicdrift_trail::{DailyProfile, First, Period, Sighting, Trail, calendar, ledger, schedule, summary};

structs! {
    Trail => Trail { ledger, calendar, schedule }
    schedule::Schedule => Schedule { began_at, records_at, profiles_at, spent }

    ledger::Ledger => Ledger { fields, next_number, written_numbers, withdrawn, renamed, days, blocks, provisional, news }
    ledger::Known => Known { entry, longest, is_provisional, seen_on }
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
    summary::Field => SummaryField { stats, parent_objects, parent, range, values }
    summary::Values => SummaryValues { total, exact, many }
}

enums! {
    schedule::News => News { None, Detail, Notable, Urgent }
    Period => Period { Day(day), Week(monday) }
    summary::Bound => Bound { Whole(number), Real(number) }
}
