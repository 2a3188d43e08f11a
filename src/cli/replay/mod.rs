//! `topicdrift replay`: the service's engine, fed from files.

use std::{collections::BTreeMap, path::PathBuf, process::ExitCode, time::Duration};

use super::{
    event_text::{Source, Tally},
    file_args::RuleArgs,
    output::{self, Format, notify},
    replay_store::ReplayStore,
    text::{counted, thousands},
};
use crate::{
    config::parse_duration,
    engine::{LEARNING_MESSAGES, LEARNING_WINDOWS, TopicEngine},
    error::{Error, Result},
    files::{BadLines, Clock, Entry, Inputs, Notice, Timeline, saved_profile},
    model::{Message, Offsets, Path, Position},
};

const EXAMPLES: &str = "\
Examples:
  topicdrift replay orders.jsonl.gz --time-field created_at --window 1h
  topicdrift replay exports/ -t orders --config topicdrift.yaml -o json
  kcat -b localhost:9092 -t orders -C -e -J | topicdrift replay - -t orders

Exits 1 if it found a ticket or a page.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct ReplayArgs {
    /// JSON files, `kcat -J` dumps, folders of them, or - for standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    #[command(flatten)]
    rules: RuleArgs,
    /// The field with each message's time [default: a dump's timestamps, else the first top-level timestamp]
    #[arg(long, value_name = "PATH")]
    time_field: Option<Path>,
    /// The length of a window, such as 30s, 1h or 1d [default: the config's, else 5m]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    window: Option<Duration>,
    /// Keep what is learned here, and go on from it in later replays of the topic
    #[arg(long, value_name = "FOLDER")]
    data_dir: Option<PathBuf>,
}

pub fn run(args: ReplayArgs, format: Format) -> Result<ExitCode> {
    let inputs = Inputs::find(&args.files, notify)?;
    let (name, rules) = args.rules.resolve(inputs.stem(), args.window)?;
    let window = rules.window;
    let mut timeline = Timeline::new(Clock::new(args.time_field, window, notify)?, notify);
    let store = args.data_dir.map(|directory| ReplayStore::open(&directory, &name.topic)).transpose()?;
    let engine = match store.as_ref().map(ReplayStore::load).transpose()?.flatten() {
        Some(state) => TopicEngine::restore(name, rules, state),
        None => TopicEngine::new(name, rules, 0),
    };
    let mut replay = Replay {
        engine,
        store,
        repeats: 0,
        shift: 0,
        positions: BTreeMap::new(),
        tally: Tally::default(),
        source: Source::PlainFiles,
        format,
    };
    let mut bad_lines = BadLines::new(notify);
    let can_be_reread = inputs.can_be_reread();
    inputs.read(&mut |record| {
        if saved_profile(record)?.is_some() {
            let cause = format!("{} is a saved profile, and holds no messages to replay", record.origin.file);
            return Err(Error::new(cause, "compare data with it by `topicdrift diff`"));
        }
        if !can_be_reread {
            bad_lines.check(record);
        }
        timeline.add(record, &mut |entry| replay.apply(entry))?;
        if record.is_from_dump {
            replay.source = Source::Topic;
        } else if timeline.clock.is_counting() {
            if replay.store.is_some() {
                let cause = "--data-dir needs each message's time, to tell how one replay follows another";
                return Err(Error::new(cause, "name the field that holds it with --time-field"));
            }
            replay.source = Source::Counted { window_millis: window.as_millis() as i64 };
        }
        Ok(())
    })?;
    timeline.finish(&mut |entry| replay.apply(entry))?;
    match replay.store {
        // The next replay brings other files, so what is left open now would never be learned.
        Some(_) => replay.engine.close_open_window(),
        None => replay.engine.judge_open_window(),
    }

    let progress = replay.engine.progress();
    if replay.repeats > 0 {
        let skipped = counted(replay.repeats, "message");
        if progress.messages == 0 {
            output::conclude(&format!("Nothing new: an earlier replay into --data-dir had all {skipped}."), format)?;
            return Ok(ExitCode::SUCCESS);
        }
        notify(Notice::Note(format!("skipped {skipped} that an earlier replay into --data-dir had")));
    }
    if can_be_reread && progress.undecodable > 0 {
        // The engine decodes a message some time after it is pushed. Looking again spares sound files a second parse.
        inputs.read_until(&mut |record| {
            bad_lines.check(record);
            Ok(bad_lines.has_named_enough(progress.undecodable))
        })?;
    }
    bad_lines.report(progress.undecodable);
    inputs.require_decoded(progress.messages, progress.tombstones, progress.undecodable)?;
    replay.print_events()?;
    replay.store.iter().try_for_each(|store| store.save(replay.engine.state()))?;
    replay.conclude(window)?;
    Ok(replay.tally.exit_code())
}

struct Replay {
    engine: TopicEngine,
    store: Option<ReplayStore>,
    /// Messages skipped because the store has them.
    repeats: u64,
    /// How far the offsets of plain files were moved, to follow those in the store.
    shift: i64,
    /// Each partition's next offset.
    positions: Offsets,
    tally: Tally,
    source: Source,
    format: Format,
}

impl Replay {
    fn apply(&mut self, entry: Entry<'_>) -> Result<()> {
        match entry {
            Entry::Partition { partition, first_offset } => {
                self.positions.insert(partition, self.engine.add_partition(partition, first_offset));
            }
            Entry::Message(message) => self.push(message),
            Entry::End { partition, end_offset } => self.engine.mark_idle(partition, end_offset + self.shift),
        }
        self.print_events()
    }

    fn push(&mut self, message: &Message<'_>) {
        let partition = message.position.partition;
        let next_offset = self.positions.entry(partition).or_default();
        if let Some(store) = &mut self.store {
            let is_dump = matches!(self.source, Source::Topic);
            let is_repeat = if is_dump { message.position.offset < *next_offset } else { store.is_repeat(message) };
            if is_repeat {
                self.repeats += 1;
                return;
            }
            self.shift = if is_dump { 0 } else { *next_offset - message.position.offset };
        }
        let position = Position { offset: message.position.offset + self.shift, ..message.position };
        self.engine.push(&Message { position, ..*message }, None);
        *next_offset = position.offset + 1;
        // Messages come in time order, so the partitions that it waits for have nothing earlier to give.
        if self.engine.wants_pause(partition) {
            for (&other, &next_offset) in self.positions.iter().filter(|(other, _)| **other != partition) {
                self.engine.mark_idle(other, next_offset);
            }
        }
    }

    fn print_events(&mut self) -> Result<()> {
        for mut event in self.engine.take_events() {
            // People look for the message in the files that they gave.
            event.first_seen.iter_mut().for_each(|first| first.offset = (first.offset - self.shift).max(0));
            self.tally.add(&event);
            output::print_event_from(self.source, &event, self.format)?;
        }
        Ok(())
    }

    fn conclude(&self, window: Duration) -> Result<()> {
        let progress = self.engine.progress();
        if progress.late > 0 {
            notify(Notice::Warning(format!(
                "{} came out of time order, and counted in the window that was open; sort the input by time",
                counted(progress.late, "message")
            )));
        }
        let size = match self.source {
            Source::Counted { .. } => counted(crate::files::MESSAGES_PER_WINDOW as u64, "message"),
            _ => humantime::format_duration(window).to_string(),
        };
        let read = format!("Replayed {} in windows of {size}", counted(progress.messages, "message"));
        let verdict = match (progress.learning, self.tally.findings()) {
            (None, Some(findings)) => format!("{findings}."),
            (None, None) => "no drift.".to_owned(),
            (Some(learning), findings) => {
                let is_short_of_windows_only = learning.messages >= LEARNING_MESSAGES;
                let advice = match self.source {
                    Source::Topic | Source::PlainFiles if is_short_of_windows_only => "Try a shorter --window",
                    _ => "Replay more, or compare two small sets with `topicdrift diff`",
                };
                format!(
                    "{}not enough data yet for a baseline, so only a config's assertions could be checked. Learning \
                     takes {LEARNING_WINDOWS} windows and {} messages, and got to {} and {}. {advice}.",
                    findings.map(|findings| findings + "; ").unwrap_or_default(),
                    thousands(LEARNING_MESSAGES),
                    counted(learning.windows, "window"),
                    counted(learning.messages, "message"),
                )
            }
        };
        output::conclude(&format!("{read}: {verdict}"), self.format)
    }
}
