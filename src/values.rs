//! Readers for the values of flags.

use std::{
    net::{Ipv4Addr, SocketAddr, ToSocketAddrs},
    time::Duration,
};

use topicdrift_config::parse_duration;
use topicdrift_kafka::wall_clock;
use topicdrift_model::Timestamp;

/// Kafka allows 249 characters in a topic's name, and ours add a suffix.
const MAX_PREFIX_CHARS: usize = 200;

/// Reads `7d`, or a date or time.
pub fn parse_since(text: &str) -> Result<Timestamp, String> {
    match Timestamp::parse(text).filter(|_| text.contains('-')) {
        Some(time) => Ok(time),
        None => parse_duration(text)
            .map(|back| wall_clock().minus(back))
            .map_err(|why| format!("{why}; a date such as 2026-03-04 will also do")),
    }
}

/// A duration that may be zero.
pub fn parse_wait(text: &str) -> Result<Duration, String> {
    if humantime::parse_duration(text) == Ok(Duration::ZERO) { Ok(Duration::ZERO) } else { parse_duration(text) }
}

pub fn parse_address(text: &str) -> Result<SocketAddr, &'static str> {
    if let Ok(port) = text.strip_prefix(':').unwrap_or(text).parse::<u16>() {
        return Ok((Ipv4Addr::LOCALHOST, port).into());
    }
    let first = text.to_socket_addrs().ok().and_then(|mut addresses| addresses.next());
    first.ok_or("write a port such as 8080, or an address such as 0.0.0.0:8080")
}

pub fn parse_size(text: &str) -> Result<u64, &'static str> {
    const HELP: &str = "write a size with its unit, such as 512MiB, 2GiB or 20MB";
    let text = text.trim().trim_end_matches("/s").to_ascii_lowercase();
    let (number, unit) = text.split_at(text.find(|each: char| each.is_ascii_alphabetic()).ok_or(HELP)?);
    let unit = unit.strip_suffix('b').unwrap_or(unit);
    let (unit, base) = unit.strip_suffix('i').map_or((unit, 1000_f64), |unit| (unit, 1024.0));
    let power = ["k", "m", "g", "t"].iter().position(|known| *known == unit).ok_or(HELP)?;
    let bytes = number.trim().parse::<f64>().map_err(|_| HELP)? * base.powi(power as i32 + 1);
    (bytes >= 1000.0).then_some(bytes as u64).ok_or(HELP)
}

pub fn parse_prefix(text: &str) -> Result<String, String> {
    let is_legal = |character: char| character.is_ascii_alphanumeric() || "._-".contains(character);
    if (1..=MAX_PREFIX_CHARS).contains(&text.len()) && text.chars().all(is_legal) {
        return Ok(text.to_owned());
    }
    Err(format!("use up to {MAX_PREFIX_CHARS} letters, digits, dots, dashes and underscores"))
}

/// Splits lists such as `orders,refunds*`, and leaves `{orders,refunds}` whole. No topic has a comma in its name.
pub fn split_globs<'a>(lists: impl IntoIterator<Item = &'a String>) -> Vec<String> {
    let mut depth = 0_u32;
    let mut is_separator = |character| {
        match character {
            '{' | '[' => depth += 1,
            '}' | ']' => depth = depth.saturating_sub(1),
            _ => {}
        }
        character == ',' && depth == 0
    };
    let mut globs = Vec::new();
    for list in lists {
        globs.extend(list.split(&mut is_separator).map(str::to_owned));
    }
    globs
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_needs_its_unit() {
        let sizes = ["512MiB", "2Gi", "1.5 kB", "20mb/s", "512", "-1GiB", "0MB", "lots", "5 parsecs"];
        let expected = [Some(512 << 20), Some(2 << 30), Some(1_500), Some(20_000_000), None, None, None, None, None];
        assert_eq!(sizes.map(|text| parse_size(text).ok()), expected);
    }

    #[test]
    fn a_comma_separates_globs_unless_it_is_inside_one() {
        let lists = ["a,{b,c}*,d[,e]", "f"].map(str::to_owned);
        assert_eq!(split_globs(&lists), ["a", "{b,c}*", "d[,e]", "f"]);
    }
}
