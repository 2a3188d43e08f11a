//! The baseline: a consumer that does nothing but receive.

use std::time::Duration;

use rdkafka::{
    ClientConfig, Message, Offset, TopicPartitionList,
    consumer::{BaseConsumer, Consumer},
};

use crate::Result;

const PATIENCE: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub struct Discard {
    topic: String,
    #[arg(long)]
    partitions: i32,
    /// It stops at this count, which spares it the empty fetch that would show the end
    #[arg(long)]
    messages: u64,
    /// A small queue stays in the processor's cache, and a large one needs fewer fetches
    #[arg(long)]
    prefetch_mib: u64,
}

impl Discard {
    /// Gives the bytes of the values.
    pub fn run(&self, mut config: ClientConfig) -> Result<usize> {
        let prefetch = self.prefetch_mib << 20;
        let consumer: BaseConsumer = config
            // librdkafka insists on a name. The partitions are assigned, so no group is joined.
            .set("group.id", "discard")
            .set("enable.auto.commit", "false")
            .set("enable.auto.offset.store", "false")
            .set("isolation.level", "read_uncommitted")
            .set("check.crcs", "false")
            // Only bytes bound the queue, and a full one is looked at again at once, not after a second.
            .set("queued.min.messages", "10000000")
            .set("queued.max.messages.kbytes", (prefetch >> 10).to_string())
            .set("fetch.queue.backoff.ms", "1")
            .set("fetch.max.bytes", (prefetch / 2).to_string())
            .set("max.partition.fetch.bytes", (prefetch / 2).to_string())
            .set("fetch.wait.max.ms", "10")
            .create()?;
        let mut partitions = TopicPartitionList::new();
        for partition in 0..self.partitions {
            partitions.add_partition_offset(&self.topic, partition, Offset::Offset(0))?;
        }
        consumer.assign(&partitions)?;
        let mut bytes = 0;
        for received in 0..self.messages {
            let message = consumer.poll(PATIENCE).ok_or_else(|| format!("nothing came after {received} messages"))?;
            bytes += message?.payload().map_or(0, <[u8]>::len);
        }
        // Closing it would add a wait that is no part of reading.
        std::mem::forget(consumer);
        Ok(bytes)
    }
}
