//! `topicdrift drifted`: the fields that have had more than one signature.

use serde_json::json;

use super::{Object, field_label, load};
use crate::{
    access_args::AccessArgs,
    output::{self, Format},
    text::{Table, counted},
};
use topicdrift_model::error::Result;

const EXAMPLES: &str = "\
Examples:
  topicdrift drifted -b localhost:9092
  topicdrift drifted -t customers --data-dir trail -o json";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct DriftedArgs {
    /// Only this topic [default: all]
    #[arg(short, long)]
    topic: Option<String>,
    #[command(flatten)]
    access: AccessArgs,
}

pub fn run(args: DriftedArgs, format: Format) -> Result<()> {
    let archive = load(&args.access.open()?, args.topic.as_deref())?;
    let mut table = Table::new(["TOPIC", "SEGMENT", "FIELD", ">SIGNATURES", "OLDEST FIRST"]);
    for topic in archive.topics() {
        for all in archive.history(topic)?.drifted() {
            let (segment, field) = (&all[0].segment, &all[0].field);
            if format == Format::Json {
                let names = ["topic", "segment", "part", "column_name", "signatures"];
                let values = [json!(topic), json!(segment), json!(field.part), json!(field.path), json!(all.len())];
                output::print_line(&Object(names.into_iter().zip(values).collect()))?;
            }
            let signatures = all.iter().map(|series| series.signature.to_string()).collect::<Vec<_>>().join(", ");
            table.row([
                topic,
                segment.as_deref().unwrap_or_default(),
                &field_label(field),
                &all.len().to_string(),
                &signatures,
            ]);
        }
    }
    match format {
        _ if table.is_empty() => {
            let topics = counted(archive.topics().count() as u64, "topic");
            output::conclude(&format!("No field has had more than one signature, in {topics}."), format)
        }
        Format::Text => output::print(&table.without_empty_columns().render()),
        Format::Json => Ok(()),
    }
}
