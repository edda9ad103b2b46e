//! The engine's randomness: jitter, ids and the choice of a shard. A simulation can seed it.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use uuid::Uuid;

thread_local! {
    static RNG: RefCell<ChaCha8Rng> = RefCell::new(ChaCha8Rng::from_seed(rand::random()));
    /// How many ids a seeded thread has made.
    static IDS: Cell<Option<u128>> = const { Cell::new(None) };
}

pub fn seed_this_thread(seed: u64) {
    RNG.set(ChaCha8Rng::seed_from_u64(seed));
    IDS.set(Some(0));
}

/// Later ones sort higher. A seeded thread counts, since an id can decide a shard.
pub fn uuid() -> Uuid {
    IDS.set(IDS.get().map(|made| made + 1));
    IDS.get().map_or_else(Uuid::now_v7, Uuid::from_u128)
}

pub fn up_to(longest: Duration) -> Duration {
    longest.mul_f64(RNG.with_borrow_mut(|rng| rng.random()))
}

pub fn below(count: u32) -> u32 {
    RNG.with_borrow_mut(|rng| rng.random_range(0..count))
}

pub fn any() -> u64 {
    RNG.with_borrow_mut(|rng| rng.random())
}
