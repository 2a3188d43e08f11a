//! Runs the real binary on files in a scratch folder. One test program, since each takes long to link.

mod data_dir;
mod diff;
mod formats;
mod manual;
mod profile;
mod replay;
mod support;
mod usage;
