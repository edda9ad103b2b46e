//! What may hold a job back: pauses, breakers, rates and concurrency limits. A job that is held
//! back waits in one of the `lines`.

mod breaker;
mod cancel_orders;
mod circuit;
mod gate;
mod holders;
mod lines;
mod rate;
mod slots;
mod switches;

pub use breaker::{Breakers, parked_on};
pub use cancel_orders::{CancelOrder, Target};
pub use circuit::{Circuit, FailedCall, LONG_PARKING, State};
pub use gate::LONGEST_WAIT;
pub use lines::{InLine, Joins, Line, Lines, TurnUse, Waiting, expiry, waiting};
pub use rate::{Claim, Gates, Passage};
pub use slots::{Slot, Slots};
pub use switches::{BATCH_CANCELLED, CANCELLED, Pausable, Switchboard, Switches};
