//! The tuner on a simulated GPU, its search, and its records. The command's tests tune on real devices.

mod records;
mod search;
mod sessions;
mod simulated;
