//! The server's time, so that workers agree even where their own clocks do not.

use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

use tokio::time::Instant;

use crate::time::{Clock, SystemClock, Time};

/// This machine's clock, put right by what the server has said.
pub struct ServerClock {
    /// A test's clock, which then stands for the server's too.
    injected: Option<Arc<dyn Clock>>,
    /// In milliseconds.
    offset: AtomicI64,
}

impl ServerClock {
    pub fn new(injected: Option<Arc<dyn Clock>>) -> Arc<Self> {
        Arc::new(Self { injected, offset: 0.into() })
    }

    /// The time that the server must use in place of its own.
    pub fn injected_millis(&self) -> Option<i64> {
        self.injected.as_ref().map(|clock| clock.now().millis())
    }

    /// Hears the answer to a question that was `asked` a moment ago. The server read its clock at
    /// some point since, so this one moves only as far as it is surely wrong.
    pub fn correct(&self, asked: Instant, server_millis: i64) {
        let least = server_millis - SystemClock.now().millis();
        let most = least + asked.elapsed().as_millis() as i64 + 2;
        self.offset.store(self.offset.load(Relaxed).clamp(least, most), Relaxed);
    }
}

impl Clock for ServerClock {
    fn now(&self) -> Time {
        let corrected = || SystemClock.now().millis() + self.offset.load(Relaxed);
        Time::from_millis(self.injected_millis().unwrap_or_else(corrected))
    }
}
