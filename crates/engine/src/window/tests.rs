use super::*;

/// The offsets counted in each window of width 10, as (partition, offset).
fn cut(partitions: &[&[i64]], order: &mut fastrand::Rng) -> Vec<Vec<(i32, i64)>> {
    let mut windows = Windows::new(10, None);
    let mut cuts = vec![Vec::new()];
    let mut turns: Vec<usize> =
        partitions.iter().enumerate().flat_map(|(index, times)| vec![index; times.len() + 1]).collect();
    order.shuffle(&mut turns);
    (0..partitions.len()).for_each(|index| windows.add_partition(index as i32, 0));
    let mut next = vec![0; partitions.len()];
    for index in turns {
        let (partition, offset) = (index as i32, next[index]);
        next[index] += 1;
        match partitions[index].get(offset as usize) {
            None => windows.mark_idle(partition, offset),
            Some(time) => {
                let position = Position { timestamp: Timestamp(*time), partition, offset };
                if windows.offer(&Message::new(position, None), None) {
                    cuts.last_mut().unwrap().push((partition, offset));
                }
            }
        }
        while let Some(step) = windows.step() {
            match step {
                Step::Count(record) => {
                    cuts.last_mut().unwrap().push((record.position.partition, record.position.offset))
                }
                Step::Close(_) | Step::EndOfBacklog => cuts.push(Vec::new()),
            }
        }
    }
    cuts.iter_mut().for_each(|cut| cut.sort_unstable());
    cuts
}

#[test]
fn windows_do_not_depend_on_how_partitions_interleave() {
    let partitions: [&[i64]; 3] = [&[1, 2, 11, 12, 3, 25, 41, 42], &[5, 31, 32, 33], &[]];
    let first = cut(&partitions, &mut fastrand::Rng::with_seed(0));
    assert_eq!(first.iter().map(Vec::len).collect::<Vec<_>>(), [3, 3, 1, 3, 2]);
    for seed in 1..200 {
        assert_eq!(cut(&partitions, &mut fastrand::Rng::with_seed(seed)), first, "seed {seed}");
    }
}

#[test]
fn a_stray_time_moves_nothing_and_a_confirmed_jump_does() {
    let sizes =
        |times: &[i64]| cut(&[times], &mut fastrand::Rng::with_seed(0)).iter().map(Vec::len).collect::<Vec<_>>();
    assert_eq!(sizes(&[1, 9_000, 2, 3, 4, 5, 11, 12]), [6, 2]);
    assert_eq!(sizes(&[1, 2, 9_000, 9_001, 9_002, 9_003, 9_004]), [2, 5]);
}

const WIDTH: i64 = 10_000;
const GRACE_SECONDS: usize = 5;
const NOON: i64 = 43_200_000;

/// A live topic that is looked up once a second, and read some seconds late.
struct Live {
    windows: Windows,
    /// Each partition's timestamps.
    log: Vec<Vec<i64>>,
    /// The partitions' ends at each second.
    ends: Vec<Vec<i64>>,
    read: Vec<i64>,
    /// The second at which each record in the open window arrived.
    unjudged: Vec<usize>,
    longest_wait: usize,
    late: usize,
    copies: usize,
}

impl Live {
    fn new(partitions: usize) -> Self {
        let mut windows = Windows::new(WIDTH, None);
        (0..partitions).for_each(|partition| windows.add_partition(partition as i32, 0));
        let read = vec![0; partitions];
        let (ends, unjudged, longest_wait, late, copies) = Default::default();
        Self { windows, log: vec![Vec::new(); partitions], ends, read, unjudged, longest_wait, late, copies }
    }

    fn now(&self) -> i64 {
        NOON + self.ends.len() as i64 * 1_000
    }

    /// Lets a second pass, in which the reader gets what the broker had `delay` seconds ago.
    fn tick(&mut self, delay: usize) {
        self.ends.push(self.log.iter().map(|times| times.len() as i64).collect());
        let ago = |seconds: usize| self.ends.len().checked_sub(seconds + 1).map(|then| self.ends[then].clone());
        let (fetched, settled) = (ago(delay).unwrap_or_default(), ago(GRACE_SECONDS));
        for (index, end) in fetched.into_iter().enumerate() {
            for offset in std::mem::replace(&mut self.read[index], end)..end {
                let timestamp = Timestamp(self.log[index][offset as usize]);
                let position = Position { timestamp, partition: index as i32, offset };
                let message = Message::new(position, None);
                match self.windows.offer(&message, Some(Timestamp(self.now()))) {
                    true => self.count(position),
                    false => self.copies += 1,
                }
                self.advance();
            }
        }
        let marks = Vec::from_iter(self.log.iter().enumerate().map(|(index, times)| Watermark {
            partition: index as i32,
            read: self.read[index],
            end: Some(times.len() as i64),
            settled: settled.as_ref().map(|ends| ends[index]),
        }));
        self.windows.take_positions(&marks);
        self.advance();
        self.windows.take_ends(&marks);
        self.advance();
    }

    fn count(&mut self, at: Position) {
        self.late += usize::from(at.timestamp < self.windows.open().unwrap().start);
        self.unjudged.push(self.ends.partition_point(|ends| ends[at.partition as usize] <= at.offset));
    }

    fn advance(&mut self) {
        while let Some(step) = self.windows.step() {
            match step {
                Step::Count(record) => self.count(record.position),
                Step::Close(_) | Step::EndOfBacklog => {
                    let oldest = self.unjudged.drain(..).min().unwrap_or(self.ends.len());
                    self.longest_wait = self.longest_wait.max(self.ends.len() - oldest);
                }
            }
        }
    }
}

#[test]
fn a_live_window_closes_soon_after_its_end_whatever_the_partitions_do() {
    const HOURS: i64 = 3 * 3_600_000;
    type Pick = fn(&mut fastrand::Rng) -> usize;
    let (even, zipf): (Pick, Pick) = (|random| random.usize(..3), |random| 200_f64.powf(random.f64()) as usize - 1);
    let one_hot: Pick = |random| if random.u8(..10) > 0 { 0 } else { random.usize(1..12) };
    let cases = [
        // name, partitions, how a record picks one, the first partition's clock, the reader's delay
        ("even", 3, even, 0, 0),
        ("Zipf keys", 200, zipf, 0, 0),
        ("Zipf keys, and a reader that is always behind", 200, zipf, 0, 2),
        ("one hot partition", 12, one_hot, 0, 0),
        ("a clock behind", 3, even, -HOURS, 0),
        ("a clock ahead", 3, even, HOURS, 0),
        ("a clock a little ahead", 3, even, 40_000, 0),
        ("the hot partition's clock behind", 12, one_hot, -HOURS, 0),
    ];
    for (name, partitions, pick, skew, delay) in cases {
        let (mut live, mut random) = (Live::new(partitions), fastrand::Rng::with_seed(3));
        for _ in 0..120 {
            for millis in (0..30).map(|index| index * 33) {
                let (partition, now) = (pick(&mut random), live.now());
                live.log[partition].push(now + millis + if partition == 0 { skew } else { 0 });
            }
            live.tick(delay);
        }
        assert!((1..=22).contains(&live.longest_wait), "{name}: a record waited {} seconds", live.longest_wait);
        let waiting: i64 = live.read.iter().sum::<i64>() - live.windows.offsets().values().sum::<i64>();
        assert!(live.unjudged.len() <= 20 * 30 && waiting < 20 * 30, "{name}");
        assert_eq!(live.late > 0, skew < 0 || skew == 40_000, "{name}: {} late", live.late);
    }
}

#[test]
fn a_burst_of_history_keeps_its_windows_though_its_partitions_arrive_apart() {
    let mut live = Live::new(3);
    (0..20).for_each(|_| live.tick(0));
    for partition in 0..3 {
        live.log[partition].extend((0..100).map(|index| index * 1_000));
        (0..2).for_each(|_| live.tick(0));
    }
    (0..10).for_each(|_| live.tick(0));
    assert_eq!((live.late, live.unjudged.len(), live.windows.has_waiting_records()), (0, 30, false));
}

#[test]
fn records_that_fit_the_open_window_are_not_copied() {
    let mut live = Live::new(1);
    live.log[0].extend(0..1_000);
    live.tick(0);
    assert_eq!((live.copies, live.unjudged.len()), (5, 1_000));
}

#[test]
fn partitions_that_run_ahead_share_one_limit() {
    let value = vec![0; 32 << 10];
    for partitions in [4, 200] {
        let (mut windows, mut held) = (Windows::new(10, Some(Timestamp(0))), 0);
        (0..partitions).for_each(|partition| windows.add_partition(partition, 0));
        // The first partition holds the window open.
        for partition in 1..partitions {
            while windows.backpressure(partition) < Backpressure::Full {
                let position = Position { timestamp: Timestamp(50), partition, offset: windows.next_offset(partition) };
                assert!(!windows.offer(&Message::new(position, Some(&value)), None));
                held += value.len();
            }
        }
        // Each passes its share by one record.
        let most = MAX_BUFFERED_BYTES + partitions as usize * value.len();
        assert!((MAX_BUFFERED_BYTES / 2..=most).contains(&held), "{partitions}: {held}");
    }
}
