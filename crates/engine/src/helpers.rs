//! Threads that each count a share of a busy topic's records. The shares merge into what one thread would have counted.

use std::{
    mem, panic,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
        mpsc::{self, Receiver, Sender},
    },
    thread::{self, JoinHandle},
};

use super::batch::Batch;
use topicdrift_model::{Message, OwnedMessage};

/// One thread cannot feed more.
const MAX_THREADS: usize = 8;
/// Less than this is counted in the time that starting threads and merging would take.
const BYTES_ALONE: usize = 1 << 20;
const BATCH_BYTES: usize = 256 << 10;
const BATCHES_PER_THREAD: usize = 6;
/// The owner counts a larger record itself, which bounds what the batches hold.
const MAX_RECORD_BYTES: usize = 2 << 20;

/// The processor's cores, lent to one topic at a time. By default there are none to lend.
#[derive(Debug, Clone, Default)]
pub struct Cores {
    count: usize,
    is_lent: Arc<AtomicBool>,
}

impl Cores {
    pub fn new(count: usize) -> Self {
        Self { count: count.min(MAX_THREADS), ..Self::default() }
    }

    pub fn is_lent(&self) -> bool {
        self.is_lent.load(Relaxed)
    }
}

#[derive(Debug)]
struct Loan(Arc<AtomicBool>);

impl Drop for Loan {
    fn drop(&mut self) {
        self.0.store(false, Relaxed);
    }
}

/// What one thread counts into.
pub trait Share: Send + 'static {
    /// False leaves this record, and the thread's later ones, to the owner.
    fn try_add(&mut self, message: &Message<'_>) -> bool;
}

#[derive(Debug)]
pub struct Helpers<T> {
    threads: Vec<Helper<T>>,
    loan: Option<Loan>,
    filling: Batch,
    /// Batches go round in turn, so that the same input gives the same shares.
    sent: usize,
    bytes_alone: usize,
    has_refusal: bool,
}

#[derive(Debug)]
struct Helper<T> {
    work: Sender<Batch>,
    /// Each batch, and whether all so far has been counted.
    done: Receiver<(Batch, bool)>,
    thread: JoinHandle<(T, Vec<OwnedMessage>)>,
}

impl<T> Default for Helpers<T> {
    fn default() -> Self {
        Self { threads: Vec::new(), loan: None, filling: Batch::default(), sent: 0, bytes_alone: 0, has_refusal: false }
    }
}

impl<T: Share> Helpers<T> {
    /// If this returns false, the owner must `gather` and then count the record itself.
    ///
    /// `split` makes one of the given number of shares, unless the work cannot be shared now.
    #[inline]
    pub fn offer(&mut self, message: &Message<'_>, cores: &Cores, split: impl Fn(usize) -> Option<T>) -> bool {
        if cores.count < 2 || self.has_refusal || message.size() > MAX_RECORD_BYTES {
            return false;
        }
        if self.threads.is_empty() {
            self.bytes_alone += message.size();
            if self.bytes_alone >= BYTES_ALONE {
                self.start(cores, split);
            }
            if self.threads.is_empty() {
                return false;
            }
        }
        self.filling.push(message);
        if self.filling.size() >= BATCH_BYTES {
            self.send();
        }
        true
    }

    fn start(&mut self, cores: &Cores, split: impl Fn(usize) -> Option<T>) {
        self.bytes_alone = 0;
        if !cores.is_lent.swap(true, Relaxed) {
            let loan = Loan(cores.is_lent.clone());
            self.threads = (0..cores.count).map_while(|_| Helper::start(split(cores.count)?)).collect();
            self.loan = Some(loan).filter(|_| self.are_at_work());
        }
    }

    fn send(&mut self) {
        let helper = &self.threads[self.sent % self.threads.len()];
        let mut spare = Batch::default();
        if self.sent >= BATCHES_PER_THREAD * self.threads.len() {
            // A thread that has panicked refuses too, and `gather` passes its panic on.
            let (batch, is_counted) = helper.done.recv().unwrap_or_default();
            (spare, self.has_refusal) = (batch, !is_counted);
            spare.clear();
        }
        self.has_refusal |= helper.work.send(mem::replace(&mut self.filling, spare)).is_err();
        self.sent += 1;
    }

    #[inline]
    pub fn are_at_work(&self) -> bool {
        !self.threads.is_empty()
    }

    /// Ends the threads. Gives their shares, and the records that the owner must count after merging those.
    pub fn gather(&mut self) -> (Vec<T>, Vec<OwnedMessage>) {
        let (mut shares, mut left) = (Vec::new(), Vec::new());
        if self.are_at_work() {
            self.send();
            for Helper { work, thread, .. } in mem::take(self).threads {
                drop(work);
                let (share, refused) = thread.join().unwrap_or_else(|why| panic::resume_unwind(why));
                shares.push(share);
                left.extend(refused);
            }
        }
        left.sort_by_key(|record| (record.position.offset, record.position.partition));
        (shares, left)
    }
}

impl<T: Share> Helper<T> {
    fn start(mut share: T) -> Option<Self> {
        let ((work, batches), (finished, done)) = (mpsc::channel::<Batch>(), mpsc::channel());
        let count = move || {
            let mut refused = Vec::new();
            for batch in batches {
                for message in batch.iter() {
                    if !(refused.is_empty() && share.try_add(&message)) {
                        refused.push(OwnedMessage::from(&message));
                    }
                }
                // The owner may have dropped the window.
                let _ = finished.send((batch, refused.is_empty()));
            }
            (share, refused)
        };
        Some(Self { work, done, thread: thread::Builder::new().name("helper".into()).spawn(count).ok()? })
    }
}
