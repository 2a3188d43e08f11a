//! A file beside the database that says what it is for. It can be read even when the database cannot.

use std::{fs, io::ErrorKind, path::Path};

use serde::{Deserialize, Serialize};
use tracing::warn;

use super::{DATABASE, cache::CACHE, durable, journal, unusable, write_count};
use topicdrift_model::error::{Error, Result};
use topicdrift_state::record::{FORMAT_VERSION, check_version};

const FILE: &str = "stamp.json";
/// For when the first is damaged. A cache needs none.
const COPY: &str = "stamp.copy.json";
/// A cache's layout has not changed since, and each record in it has its own version.
const CACHE_VERSION: u32 = 1;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "role", rename_all = "snake_case")]
pub enum Role {
    /// A copy of the state topic. Losing it loses nothing.
    Cache,
    /// The only copy. Its offsets belong to one Kafka cluster, or with `None` to files.
    Primary { cluster_id: Option<String> },
    /// The only copy of baselines that were imported. The first `replay` or `run --local` makes it theirs.
    Imported,
    /// The only copy of something, whose stamp is lost. It can be read, and its first writer stamps it again.
    #[serde(skip)]
    Unknown,
}

impl Role {
    /// What a directory is for. `None` if it is not yet a data directory.
    pub fn of(directory: &Path) -> Result<Option<Self>> {
        let has = |name: &str| directory.join(name).exists();
        let first = read(directory, FILE)?;
        let is_garbled = first.as_ref().is_some_and(|bytes| !bytes.is_empty());
        let Some(stamp) = parse(first.as_deref()).or(parse(read(directory, COPY)?.as_deref())) else {
            // Another program's folder may have a `sled` too, but none of our other files.
            return match (has(DATABASE), first.is_some() || has(write_count::FILE)) {
                _ if has(journal::FILE) && has(write_count::FILE) => Ok(Some(Self::Unknown)),
                (true, true) => Ok(Some(Self::Unknown)),
                (true, false) => Err(refusal(directory, format!("holds a database but no {FILE}"))),
                (false, _) if has(CACHE) => Ok(Some(Self::Cache)),
                (false, _) if is_garbled => Err(refusal(directory, format!("has a damaged {FILE}"))),
                (false, _) => Ok(None),
            };
        };
        check_version(stamp.format_version, &format_args!("the data directory {}", directory.display()))?;
        stamp.role.map(Some).ok_or_else(|| refusal(directory, format!("has a {FILE} that names no known role")))
    }

    fn describe(&self) -> String {
        match self {
            Self::Cache => "the cache of `run`".into(),
            Self::Unknown => "the state of `replay` or `run --local`".into(),
            Self::Imported => "imported baselines".into(),
            Self::Primary { cluster_id: Some(id) } => format!("the state of `run --local` on cluster {id:?}"),
            Self::Primary { cluster_id: None } => "the state of `replay`".into(),
        }
    }
}

#[derive(Serialize, Deserialize)]
struct Stamp {
    format_version: u32,
    /// A later version may have roles that this one does not know.
    #[serde(flatten)]
    role: Option<Role>,
}

fn read(directory: &Path, name: &str) -> Result<Option<Vec<u8>>> {
    match fs::read(directory.join(name)) {
        Err(why) if why.kind() == ErrorKind::NotFound => Ok(None),
        bytes => bytes.map(Some).map_err(|why| unusable(directory, &why)),
    }
}

fn parse(bytes: Option<&[u8]>) -> Option<Stamp> {
    serde_json::from_slice(bytes?).ok()
}

pub fn check_or_write(directory: &Path, role: &Role) -> Result<()> {
    match Role::of(directory)? {
        Some(found) if found == *role => return Ok(()),
        Some(Role::Unknown) => {
            warn!("the {FILE} of {} was lost, and it is taken to hold {}", directory.display(), role.describe());
        }
        Some(Role::Imported) | None => {}
        Some(found) => return Err(is_taken(directory, &found, role)),
    }
    write(directory, role).map_err(|why| unusable(directory, &why))
}

/// Writes the stamp and its copy again, with this format version.
pub fn renew(directory: &Path) -> Result<()> {
    let role = Role::of(directory)?.filter(|role| *role != Role::Unknown);
    role.map_or(Ok(()), |role| write(directory, &role)).map_err(|why| unusable(directory, &why))
}

/// Whether a directory may be a cache, but has yet to be stamped as one.
pub fn is_needed_for_cache(directory: &Path) -> Result<bool> {
    match Role::of(directory)? {
        Some(Role::Cache) | None => Ok(parse(read(directory, FILE)?.as_deref()).is_none()),
        Some(found) => Err(is_taken(directory, &found, &Role::Cache)),
    }
}

fn is_taken(directory: &Path, found: &Role, wanted: &Role) -> Error {
    refusal(directory, format!("holds {}, and cannot also hold {}", found.describe(), wanted.describe()))
}

fn refusal(directory: &Path, why: String) -> Error {
    Error::new(format!("the data directory {} {why}", directory.display()), "give --data-dir another folder")
}

pub fn write(directory: &Path, role: &Role) -> std::io::Result<()> {
    let (format_version, names): (_, &[&str]) =
        if *role == Role::Cache { (CACHE_VERSION, &[FILE]) } else { (FORMAT_VERSION, &[FILE, COPY]) };
    let stamp = serde_json::to_vec(&Stamp { format_version, role: Some(role.clone()) })?;
    let mut stale =
        names.iter().map(|name| directory.join(name)).filter(|path| !fs::read(path).is_ok_and(|old| old == stamp));
    stale.try_for_each(|path| durable::write(&path, &stamp))
}
