//! `topicdrift profile`: one profile of a whole set of data.

use std::{path::PathBuf, process::ExitCode};

use super::{
    file_args::RuleArgs,
    kafka_args::KafkaArgs,
    output::{self, Format, notify},
    profile_text,
};
use crate::{
    engine::{Survey, Surveyed},
    error::{Error, Result},
    files::{BadLines, Inputs, saved_profile},
    kafka,
    profile::{Outcome, Profile},
};

const NEWEST_MESSAGES: u64 = 10_000;

const EXAMPLES: &str = "\
Examples:
  topicdrift profile orders.jsonl
  topicdrift profile orders.jsonl -o json > orders.profile.json
  topicdrift profile -b localhost:9092 -t orders";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct ProfileArgs {
    /// JSON files, `kcat -J` dumps, folders of them, or - for standard input
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    rules: RuleArgs,
    /// With -b, read all that the topic retains, and not only its newest 10,000 messages
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    kafka: KafkaArgs,
}

pub fn run(args: ProfileArgs, format: Format) -> Result<ExitCode> {
    const USAGE: &str = "use `topicdrift profile FILE...` or `topicdrift profile -b HOST:PORT -t TOPIC`";
    let (topic, surveyed) = match (args.files.is_empty(), args.kafka.is_given(), &args.rules.topic) {
        (false, false, _) => {
            let inputs = Inputs::find(&args.files, notify)?;
            let (name, rules) = args.rules.resolve(inputs.stem(), None)?;
            let Content::Messages(surveyed) = survey_files(&inputs, Survey::new(rules))? else {
                let cause = format!("{} is a saved profile already", inputs.name());
                return Err(Error::new(cause, "compare data with it by `topicdrift diff`"));
            };
            (name.topic, surveyed)
        }
        (true, true, Some(topic)) => (topic.clone(), survey_topic(&args, topic)?),
        (true, true, None) => return Err(Error::new("no topic is given", USAGE)),
        (true, false, _) => return Err(Error::new("neither a file nor a broker is given", USAGE)),
        (false, true, _) => return Err(Error::new("both files and a broker are given", USAGE)),
    };
    let report = surveyed.profile.report();
    match format {
        Format::Text => output::print(&profile_text::render(&topic, &report))?,
        Format::Json => output::print_document(&report)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn survey_topic(args: &ProfileArgs, topic: &str) -> Result<Surveyed> {
    let mut survey = Survey::new(args.rules.resolve(topic, None)?.1);
    kafka::read_topic(&args.kafka.connection()?, topic, (!args.all).then_some(NEWEST_MESSAGES), &mut |message| {
        survey.add(message);
    })?;
    let surveyed = survey.finish();
    let profile = &surveyed.profile;
    if profile.messages == 0 {
        return Err(Error::new(format!("there are no messages in the topic {topic:?}"), "try again once it has some"));
    }
    if profile.profiled() == 0 {
        let counts = format!("{} undecodable, {} tombstones", profile.undecodable, profile.tombstones);
        let help = "topicdrift reads JSON payloads; `kcat -C -c 1` shows what one holds";
        return Err(Error::new(format!("nothing decodes in the topic {topic:?}: {counts}"), help));
    }
    Ok(surveyed)
}

pub enum Content {
    Messages(Surveyed),
    SavedProfile(Profile),
}

/// Profiles the messages of `inputs`, or opens the saved profile that they are.
pub fn survey_files(inputs: &Inputs, mut survey: Survey) -> Result<Content> {
    let mut bad_lines = BadLines::new(notify);
    let mut saved = None;
    let mut is_first = true;
    inputs.read(&mut |record| {
        if saved.is_none() {
            saved = saved_profile(record)?;
        }
        if saved.is_some() && !is_first {
            let cause = format!("{}: a saved profile cannot be combined with other input", record.origin);
            return Err(Error::new(
                cause,
                "give the profile alone: with no other text in its file, and outside the data's folder",
            ));
        }
        is_first = false;
        if saved.is_none() && survey.add(&record.message) == Outcome::Undecodable {
            bad_lines.check(record);
        }
        Ok(())
    })?;
    if let Some(profile) = saved {
        inputs.require_decoded(profile.messages, profile.tombstones, profile.undecodable)?;
        return Ok(Content::SavedProfile(profile));
    }
    let surveyed = survey.finish();
    let profile = &surveyed.profile;
    bad_lines.report(profile.undecodable);
    inputs.require_decoded(profile.messages, profile.tombstones, profile.undecodable)?;
    Ok(Content::Messages(surveyed))
}
