//! Writes a journal from sled's files, for a directory whose own is missing or has lost writes.
//!
//! Version 1 kept no journal, so this is also how its directories are upgraded.

use std::{io, path::Path};

use super::{
    journal::{Journal, Snapshot},
    sled_files, write_count,
};
use topicdrift_state::record::{Counters, Family, Key, Records, is_first_chunk};

/// Also says whether it has every record. They may still be those of an earlier write than the last.
pub fn salvage(database: &Path, journal: &Path) -> io::Result<(Journal, bool)> {
    let mut snapshot = Snapshot::create(journal)?;
    let (mut writes, mut history_records, mut counters) = (0, 0, Counters::default());
    let mut numbers_used = Counters::default();
    let is_complete = sled_files::read_records(database, |key, value| {
        let name = String::from_utf8_lossy(key).into_owned();
        let is_in = |family: Family<'_>| is_first_chunk(&name) && family.range().contains(&name);
        let next_number =
            || name.rsplit('/').nth(1).and_then(|hex| i64::from_str_radix(hex, 16).ok()).map_or(0, |it| it + 1);
        if is_in(Family::History) {
            history_records += 1;
            numbers_used.history = numbers_used.history.max(next_number());
        } else if is_in(Family::Events) {
            numbers_used.events = numbers_used.events.max(next_number());
        } else if is_in(Family::Commands) {
            numbers_used.commands = numbers_used.commands.max(next_number());
        } else if name == write_count::KEY {
            writes = write_count::parse(value).unwrap_or_default();
        } else if name == Key::Counters.chunk(0) {
            let stored = Records::from_iter([(name, value.to_vec())]).get(Key::Counters);
            counters = stored.ok().flatten().unwrap_or_default();
        }
        snapshot.add(key, value)
    })?;
    // Where a page is lost, an older copy of it may be all that is found.
    let is_complete = is_complete && history_records == counters.history;
    if !is_complete {
        // Records past the counters would be passed over, and then overwritten.
        let counters = Counters {
            events: counters.events.max(numbers_used.events),
            history: counters.history.max(numbers_used.history),
            commands: counters.commands.max(numbers_used.commands),
        };
        let mut records = Records::default();
        records.put(Key::Counters, &counters).map_err(|why| io::Error::other(why.cause))?;
        records.chunks().try_for_each(|(key, value)| snapshot.add(key.as_bytes(), value))?;
    }
    Ok((snapshot.finish(writes)?, is_complete))
}
