//! The cores that this process may use, which all its topics share.

use std::{sync::LazyLock, thread};

use topicdrift_engine::Cores;

/// It heeds a container's quota and `taskset`.
pub fn cores() -> Cores {
    static CORES: LazyLock<Cores> =
        LazyLock::new(|| Cores::new(thread::available_parallelism().map_or(1, usize::from)));
    CORES.clone()
}
