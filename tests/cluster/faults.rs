//! No change is missed or repeated when a write fails, a watch breaks, a process stops or another writer interferes.

mod outages;
mod replicas;
mod restarts;
mod retries;
mod rivals;
mod storage;
mod watches;
