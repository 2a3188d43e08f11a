//! Gives clap's errors the same shape as ours.

use topicdrift_model::error::Error;

pub fn usage_error(error: &clap::Error) -> Error {
    let text = error.render().to_string();
    let (cause, advice) = text.split_once("\n\n").unwrap_or((&text, "try '--help'"));
    // clap would advise `-- -t`. Commands about one topic take it bare, and those about many take -t.
    let has_flag = |name: &str| cause.contains(&format!("argument '{name}'"));
    let takes_flag = ["topics", "events", "drifted"].iter().any(|name| advice.contains(&format!("topicdrift {name} ")));
    let advice = match advice.find("Usage:").map(|at| &advice[at..]) {
        Some(usage) if (has_flag("-t") || has_flag("--topic")) && usage.contains("TOPIC") => {
            &format!("name the topic without -t\n{usage}")
        }
        Some(usage) if takes_flag && cause.contains("unexpected argument") && !cause.contains("'-") => {
            &format!("name a topic with -t\n{usage}")
        }
        _ => advice,
    };
    let advice: Vec<&str> = advice.lines().map(|line| line.trim().trim_start_matches("tip: ")).collect();
    let advice: Vec<&str> = advice.into_iter().filter(|line| !line.is_empty()).collect();
    Error::new(cause.trim_start_matches("error: ").trim_end(), advice.join("\n"))
}
