//! Every template beside the reference interpreter, at odd sizes, on every back end that is present.

mod bytes;
mod checked;
mod contractions;
mod cpu;
mod custom;
mod decisions;
mod elements;
mod emulated;
mod maps;
mod ordered;
mod phones;
mod quantized;
mod random;
mod reductions;
mod setups;
mod sizes;
mod spaces;
mod suite;
