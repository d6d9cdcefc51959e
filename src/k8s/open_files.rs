//! The limit on open files. The client speaks HTTP/1.1, so each watch holds a connection, and so a file.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// The files for everything but the watches: writes, Events, the Lease, the probes and idle connections.
const RESERVE: u64 = 120;
/// The lowest limit that is usual on Linux.
pub const COMMON_LIMIT: u64 = 1024;
/// macOS reports no hard limit, yet may refuse a soft limit above this.
const MACOS_LIMIT: u64 = 10_240;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "the config needs {needed} open files for its {watches} watches, but the hard limit is {limit}; raise it \
         (`ulimit -Hn`, or the container runtime's `nofile`), or replace `namespaces` with `namespaceSelector`, which \
         needs one watch for each kind"
    )]
    TooLow { needed: u64, watches: usize, limit: u64 },
    #[error("cannot raise the limit on open files to {0}: {1}")]
    Refused(u64, rustix::io::Errno),
}

/// Returns how many open files a controller with this many watches needs.
pub fn needed(watches: usize) -> u64 {
    watches as u64 + RESERVE
}

/// Raises the soft limit to the hard limit, and fails if that is too low for this many watches. Returns how many files
/// are left over.
pub fn raise_limit(watches: usize) -> Result<usize, Error> {
    let (Rlimit { current, maximum }, needed) = (getrlimit(Resource::Nofile), needed(watches));
    let limit = maximum.unwrap_or(needed.max(MACOS_LIMIT));
    if limit < needed {
        return Err(Error::TooLow { needed, watches, limit });
    }
    let spare = |limit: u64| usize::try_from(limit.saturating_sub(needed)).unwrap_or(usize::MAX);
    let Some(current) = current.filter(|current| *current < limit) else { return Ok(spare(limit)) };
    match setrlimit(Resource::Nofile, Rlimit { current: Some(limit), maximum }) {
        // A sandbox may forbid the call, which matters only if the soft limit is too low.
        Err(error) if current < needed => Err(Error::Refused(limit, error)),
        Err(_) => Ok(spare(current)),
        Ok(()) => Ok(spare(limit)),
    }
}
