//! Decisions in the commands topic. A large one is cut into chunks, and its first chunk is sent last, so a command
//! has one offset, and one whose sender died halfway has none.

use std::ops::Range;

use topicdrift_kafka::{Cluster, Scanner};
use topicdrift_model::{
    Message,
    error::{Error, Result},
};
use topicdrift_state::record::{Change, Command, Family, Key, Records, is_first_chunk};

pub fn encode(command: &Command) -> Result<Vec<Change>> {
    let mut chunks = Records::default().put(Key::Command(fastrand::i64(0..)), command)?;
    chunks.reverse();
    Ok(chunks)
}

/// Visits each command in a range of offsets, or the reason why it is malformed.
pub fn read_commands(
    cluster: &Cluster,
    (topic, partition): (&str, i32),
    offsets: Range<i64>,
    each: &mut dyn FnMut(i64, Result<Command>),
) -> Result<()> {
    Scanner::new(cluster.connection())?.read(topic, partition, offsets, &mut |message| {
        let (offset, (key, bytes)) = (message.position.offset, as_change(message));
        if !Family::Commands.range().contains(&key) {
            each(offset, Err(malformed()));
        } else if is_first_chunk(&key) {
            let mut chunks = Records::default();
            chunks.apply((key.clone(), bytes));
            if chunks.lacks_chunks() {
                let (name, start) = (&key[..key.len() - 1], cluster.retained(topic, &[partition])?[&partition].start);
                Scanner::new(cluster.connection())?.read(topic, partition, start..offset, &mut |earlier| {
                    if earlier.key.is_some_and(|chunk| chunk.starts_with(name.as_bytes())) {
                        chunks.apply(as_change(earlier));
                    }
                    Ok(())
                })?;
            }
            each(offset, chunks.values().next().unwrap_or_else(|| Err(malformed())));
        }
        Ok(())
    })
}

pub fn as_change(message: &Message<'_>) -> Change {
    (String::from_utf8_lossy(message.key.unwrap_or_default()).into_owned(), message.value.map(<[u8]>::to_vec))
}

fn malformed() -> Error {
    Error::new("it is not a decision", "only topicdrift's own commands should write to this topic")
}
