//! Models and files that import, or are refused with their cause.

mod files;
mod manual;
mod models;
mod pitfalls;
mod scatter;
#[path = "../support/mod.rs"]
mod support;
