//! Compares profiling with `serde_json::from_slice::<Value>` alone, on one core and the same messages.
//!
//! `cargo bench --features bench -- [FILE...]` reads JSON Lines, plain or gzipped. With no file it makes up orders.

use std::{
    hint::black_box,
    io::Read,
    time::{Duration, Instant},
};

const ROUNDS: usize = 5;
/// A five-minute window of a topic that gets 500 messages a second. A shorter file is repeated to fill it.
const MESSAGES: usize = 150_000;

// The one that the service uses, for both sides alike.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn orders() -> String {
    let mut random = fastrand::Rng::with_seed(1);
    let order = |id: u32| {
        let items: Vec<_> = (0..random.u8(1..5))
            .map(|_| serde_json::json!({"sku": format!("SKU-{}", random.u16(..900)), "quantity": random.u8(1..4)}))
            .collect();
        let status = ["paid", "shipped", "refunded"][random.usize(..3)];
        serde_json::json!({"order": {"id": id, "status": status}, "price_cents": random.u32(100..90_000), "line_items": items}).to_string() + "\n"
    };
    (0..MESSAGES as u32).map(order).collect()
}

fn read(path: &str) -> std::io::Result<String> {
    let (mut file, mut text) = (std::fs::File::open(path)?, String::new());
    if path.ends_with(".gz") {
        flate2::read::MultiGzDecoder::new(file).read_to_string(&mut text)
    } else {
        file.read_to_string(&mut text)
    }?;
    Ok(text)
}

fn timed(work: impl FnOnce()) -> Duration {
    let start = Instant::now();
    work();
    start.elapsed()
}

fn compare(name: &str, text: &str) {
    let lines: Vec<&[u8]> = text.lines().map(str::as_bytes).cycle().take(MESSAGES).collect();
    let bytes: usize = lines.iter().map(|line| line.len()).sum();
    let (mut parsing, mut profiling) = (Duration::MAX, Duration::MAX);
    for _ in 0..ROUNDS {
        parsing = parsing.min(timed(|| {
            lines.iter().for_each(|line| drop(black_box(serde_json::from_slice::<serde_json::Value>(line))))
        }));
        profiling = profiling.min(timed(|| assert_eq!(topicdrift::profile_for_benchmark(&lines), lines.len() as u64)));
    }
    let (speed, ratio) =
        (bytes as f64 / 1e6 / profiling.as_secs_f64(), parsing.as_secs_f64() / profiling.as_secs_f64());
    println!("{name:<28} {speed:>5.0} MB/s  {ratio:.2} times the speed of serde_json");
}

fn main() -> std::io::Result<()> {
    compare("made-up orders", &orders());
    for path in std::env::args().skip(1).filter(|argument| !argument.starts_with("--")) {
        compare(path.rsplit('/').next().unwrap_or(&path), &read(&path)?);
    }
    Ok(())
}
