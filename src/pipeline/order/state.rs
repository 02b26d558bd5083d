//! What a sequencer saves. `run --state`, a broker's data folder and a cluster each store it in their own format.

use super::held::HeldEvent;
use super::hold::HoldState;
use crate::event::Nanos;

/// All of a sequencer but the events that it holds. `Nanos::MIN` is a time that nothing has set.
#[derive(Clone, Debug, PartialEq)]
pub struct OrderState {
    /// An event before this is late.
    pub time: Nanos,
    /// The latest time of any event.
    pub newest: Nanos,
    /// The wall time at which the last event came.
    pub last_arrival: Nanos,
    /// The wall time at which this was saved.
    pub wall: Nanos,
    /// The latest time of each source that the clock waits for.
    pub sources: Vec<(String, Nanos)>,
    pub hold: HoldState,
    /// How many events it holds.
    pub held: u64,
}

pub struct OrderCheckpoint {
    pub state: OrderState,
    /// Those of each input are in time order.
    pub held: Vec<HeldEvent>,
}
