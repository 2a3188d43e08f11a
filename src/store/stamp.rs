//! A file beside the database that says what it is for. It can be read even when the database cannot.

use std::{fs, io::ErrorKind, io::Write, path::Path};

use serde::{Deserialize, Serialize};

use super::{DATABASE, cache::CACHE, unusable};
use crate::{
    error::{Error, Result},
    record::{FORMAT_VERSION, check_version},
};

const FILE: &str = "stamp.json";

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "role", rename_all = "snake_case")]
pub enum Role {
    /// A copy of the state topic. Losing it loses nothing.
    Cache,
    /// The only copy. Its offsets belong to one Kafka cluster, or with `None` to files.
    Primary { cluster_id: Option<String> },
    /// The only copy of baselines that were imported. The first `replay` or `run --local` makes it theirs.
    Imported,
}

impl Role {
    /// What a directory is stamped with, if anything.
    pub fn of(directory: &Path) -> Result<Option<Self>> {
        let bytes = match fs::read(directory.join(FILE)) {
            Ok(bytes) => bytes,
            Err(why) if why.kind() == ErrorKind::NotFound => return Ok(None),
            Err(why) => return Err(unusable(directory, &why)),
        };
        let stamp: Stamp =
            serde_json::from_slice(&bytes).map_err(|why| refusal(directory, format!("has a damaged {FILE}: {why}")))?;
        check_version(stamp.format_version, &format_args!("the data directory {}", directory.display()))?;
        stamp.role.map(Some).ok_or_else(|| refusal(directory, format!("has a {FILE} that names no known role")))
    }

    fn describe(&self) -> String {
        match self {
            Self::Cache => "the cache of `run`".into(),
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

pub fn check_or_write(directory: &Path, role: &Role, has_database: bool) -> Result<()> {
    match Role::of(directory)? {
        Some(found) if found == *role => Ok(()),
        Some(Role::Imported) => write(directory, role).map_err(|why| unusable(directory, &why)),
        Some(found) => Err(is_taken(directory, &found, role)),
        None if has_database => Err(refusal(directory, format!("holds a database but no {FILE}"))),
        None => write(directory, role).map_err(|why| unusable(directory, &why)),
    }
}

/// Whether a directory may be a cache, but has yet to be stamped as one. A stamp that cannot be read is replaced only
/// beside a cache's database, with no primary one.
pub fn is_needed_for_cache(directory: &Path) -> Result<bool> {
    let has_primary = directory.join(DATABASE).exists();
    let is_garbled =
        || fs::read(directory.join(FILE)).is_ok_and(|bytes| serde_json::from_slice::<Stamp>(&bytes).is_err());
    match Role::of(directory) {
        Ok(Some(Role::Cache)) => Ok(false),
        Ok(Some(found)) => Err(is_taken(directory, &found, &Role::Cache)),
        Ok(None) if has_primary => Err(refusal(directory, format!("holds a database but no {FILE}"))),
        Ok(None) => Ok(true),
        Err(_) if !has_primary && directory.join(CACHE).exists() && is_garbled() => Ok(true),
        Err(why) => Err(why),
    }
}

fn is_taken(directory: &Path, found: &Role, wanted: &Role) -> Error {
    refusal(directory, format!("holds {}, and cannot also hold {}", found.describe(), wanted.describe()))
}

fn refusal(directory: &Path, why: String) -> Error {
    Error::new(format!("the data directory {} {why}", directory.display()), "give --data-dir another folder")
}

pub fn write(directory: &Path, role: &Role) -> std::io::Result<()> {
    let draft = directory.join("stamp.new");
    let mut file = fs::File::create(&draft)?;
    file.write_all(&serde_json::to_vec(&Stamp { format_version: FORMAT_VERSION, role: Some(role.clone()) })?)?;
    file.sync_all()?;
    fs::rename(draft, directory.join(FILE))
}
