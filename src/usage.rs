//! Gives clap's errors the same shape as ours.

use clap::{
    Arg, Command,
    error::{ContextKind, ErrorKind},
};
use topicdrift_model::error::Error;

pub fn usage_error(error: &clap::Error, root: &Command) -> Error {
    let text = error.render().to_string();
    let (cause, advice) = text.split_once("\n\n").unwrap_or((&text, "try '--help'"));
    let advice = topic_advice(error, root).unwrap_or_else(|| advice.to_owned());
    let lines = advice.lines().map(|line| line.trim().trim_start_matches("tip: ")).filter(|line| !line.is_empty());
    Error::new(cause.trim_start_matches("error: ").trim_end(), Vec::from_iter(lines).join("\n"))
}

/// Commands about one topic take it bare, and those about many take -t. For a mix-up, clap would advise `-- -t`.
fn topic_advice(error: &clap::Error, root: &Command) -> Option<String> {
    let given = error.get(ContextKind::InvalidArg).filter(|_| error.kind() == ErrorKind::UnknownArgument)?.to_string();
    let command =
        std::env::args_os().skip(1).fold(root, |command, word| command.find_subcommand(word).unwrap_or(command));
    let is_topic = |argument: &Arg| matches!(argument.get_id().as_str(), "topic" | "topics");
    let has_flag = command.get_arguments().any(|argument| argument.get_short() == Some('t'));
    let advice = match given.as_str() {
        "-t" | "--topic" if command.get_positionals().any(is_topic) => "name the topic without -t",
        word if !word.starts_with('-') && has_flag && command.get_positionals().next().is_none() => {
            "name a topic with -t"
        }
        _ => return None,
    };
    Some(format!("{advice}\n{}", error.get(ContextKind::Usage)?))
}
