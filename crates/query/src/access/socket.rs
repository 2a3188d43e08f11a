//! The Unix socket through which commands use a data directory while `run --local` holds it.
//!
//! Each request and answer is MessagePack after its length, a big-endian 32-bit integer. An answer holds records as
//! they are stored, so it carries their format version.

use std::{
    fs::{self, File, Permissions},
    io::{self, ErrorKind, Read, Write},
    net::Shutdown,
    ops::Range,
    os::{
        fd::AsRawFd,
        unix::{
            fs::PermissionsExt,
            net::{SocketAddr, UnixListener, UnixStream},
        },
    },
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tracing::{debug, warn};

use topicdrift_kafka::Cluster;
use topicdrift_model::{
    Decision, Offsets, Timestamp,
    error::{Error, Result},
};
use topicdrift_store::Store;

const NAME: &str = "socket";
/// Far above the baseline of a topic that has the most paths allowed.
const MAX_FRAME_BYTES: u32 = 256 << 20;
const MAX_CLIENTS: usize = 64;
const ACCEPT_POLL: Duration = Duration::from_millis(20);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Up to so many values from a range of keys.
    Page(Range<String>, usize),
    /// Answered once it is on disk.
    Queue(Box<Decision>),
    Holdings(String),
    TopicId(String),
    /// A topic, and a consumer group.
    Committed(String, String),
    OffsetsAt(String, Timestamp),
    Readers(String, Offsets),
}

/// A result, or an error's cause and remedy.
type Answer<T> = std::result::Result<T, (String, String)>;

pub struct Client(UnixStream);

impl Client {
    /// `None` if nobody listens, as after a crash that left the socket behind.
    pub fn connect(directory: &Path) -> Result<Option<Self>> {
        let connected = with_short_path(directory, UnixStream::connect).and_then(|stream| {
            stream.set_read_timeout(Some(ANSWER_TIMEOUT))?;
            stream.set_write_timeout(Some(ANSWER_TIMEOUT)).map(|()| stream)
        });
        match connected {
            Ok(stream) => Ok(Some(Self(stream))),
            Err(why) if why.kind() == ErrorKind::PermissionDenied => Err(Error::new(
                format!("cannot reach the service that holds {}: {why}", directory.display()),
                "run this command as the user that runs the service",
            )),
            Err(_) => Ok(None),
        }
    }

    /// The outer error is the connection's, and the inner one the service's.
    pub fn ask<T: DeserializeOwned>(&mut self, request: &Request) -> io::Result<Result<T>> {
        write_frame(&self.0, request)?;
        Ok(read_frame::<Answer<T>>(&self.0)?.map_err(|(cause, help)| Error::new(cause, help)))
    }
}

/// Removes the socket when dropped.
pub struct Server {
    listener: UnixListener,
    path: PathBuf,
}

impl Server {
    /// The caller must hold the directory's lock, which makes any socket already there a stale one.
    pub fn bind(directory: &Path) -> io::Result<Self> {
        // Nobody else can enter this folder, so nobody connects before the socket has its permissions.
        let private = tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir_in(directory)?;
        let listener = with_short_path(private.path(), UnixListener::bind)?;
        listener.set_nonblocking(true)?;
        let (draft, path) = (private.path().join(NAME), directory.join(NAME));
        fs::set_permissions(&draft, Permissions::from_mode(0o600))?;
        fs::rename(draft, &path)?;
        Ok(Self { listener, path })
    }

    pub fn serve(self, store: &Store, cluster: &Cluster, is_stopping: impl Fn() -> bool) {
        thread::scope(|scope| {
            let mut clients: Vec<(UnixStream, thread::ScopedJoinHandle<'_, ()>)> = Vec::new();
            while !is_stopping() {
                clients.retain(|(_, thread)| !thread.is_finished());
                let accepted = (clients.len() < MAX_CLIENTS).then(|| self.listener.accept().ok()).flatten();
                let Some((stream, _)) = accepted else {
                    thread::sleep(ACCEPT_POLL);
                    continue;
                };
                let started = stream.set_nonblocking(false).and_then(|()| stream.try_clone()).and_then(|handle| {
                    let thread = thread::Builder::new().spawn_scoped(scope, move || converse(&stream, store, cluster));
                    Ok((handle, thread?))
                });
                clients.extend(started.inspect_err(|why| warn!("cannot answer a command: {why}")));
            }
            drop(self);
            clients.iter().for_each(|(stream, _)| drop(stream.shutdown(Shutdown::Both)));
        });
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

fn converse(stream: &UnixStream, store: &Store, cluster: &Cluster) {
    fn answer(stream: &UnixStream, outcome: Result<impl Serialize>) -> io::Result<()> {
        write_frame(stream, &outcome.map_err(|error| (error.cause, error.help)))
    }
    let answer_next = || match read_frame(stream)? {
        Request::Page(keys, limit) => answer(stream, store.page(keys, limit)),
        Request::Queue(decision) => answer(stream, store.queue(*decision)),
        Request::Holdings(topic) => answer(stream, cluster.holdings(&topic)),
        Request::TopicId(topic) => answer(stream, cluster.topic_id(&topic)),
        Request::Committed(topic, group) => answer(stream, cluster.committed_offsets(&topic, &group)),
        Request::OffsetsAt(topic, time) => answer(stream, cluster.offsets_at(&topic, time)),
        Request::Readers(topic, from) => answer(stream, cluster.readers(&topic, &from)),
    };
    let why = loop {
        if let Err(why) = answer_next() {
            break why;
        }
    };
    debug!("a command's connection ended: {why}");
    if why.kind() == ErrorKind::InvalidData {
        let help = "use the same version of topicdrift as the service";
        let _ = answer(stream, Err::<(), _>(Error::new(format!("the service cannot read the request: {why}"), help)));
    }
    let _ = stream.shutdown(Shutdown::Both);
}

fn write_frame(mut stream: &UnixStream, value: &impl Serialize) -> io::Result<()> {
    let bytes = rmp_serde::to_vec_named(value).map_err(io::Error::other)?;
    stream.write_all(&checked_length(bytes.len())?.to_be_bytes())?;
    stream.write_all(&bytes)
}

fn read_frame<T: DeserializeOwned>(mut stream: &UnixStream) -> io::Result<T> {
    let mut length = [0; 4];
    stream.read_exact(&mut length)?;
    let mut bytes = Vec::new();
    stream.take(checked_length(u32::from_be_bytes(length) as usize)?.into()).read_to_end(&mut bytes)?;
    rmp_serde::from_slice(&bytes).map_err(|why| io::Error::new(ErrorKind::InvalidData, why))
}

fn checked_length(length: usize) -> io::Result<u32> {
    let too_long = || io::Error::new(ErrorKind::InvalidData, format!("it is over {} MiB", MAX_FRAME_BYTES >> 20));
    u32::try_from(length).ok().filter(|length| *length <= MAX_FRAME_BYTES).ok_or_else(too_long)
}

/// A socket's path may have about 100 bytes. Linux has a short name for any folder that is open.
fn with_short_path<T>(directory: &Path, action: impl FnOnce(PathBuf) -> io::Result<T>) -> io::Result<T> {
    let path = directory.join(NAME);
    if SocketAddr::from_pathname(&path).is_ok() {
        return action(path);
    }
    let folder = File::open(directory)?;
    action(format!("/proc/self/fd/{}/{NAME}", folder.as_raw_fd()).into())
}
