//! What a matcher must do, and what it is given to do it with.

use super::scratch::Scratch;
use crate::engine::reporter::Reporter;
use crate::engine::state::ids::{EventId, Handle, KeyId};
use crate::engine::state::rule::Size;
use crate::engine::state::store::Store;
use crate::engine::timers::{Alarms, TimerQueue};
use crate::engine::turn::Turn;
use crate::engine::versions::EventMark;
use crate::event::Nanos;

/// What a matcher may change during a turn, besides its own state.
pub struct Resources<'a> {
    pub store: &'a mut Store,
    pub timers: &'a mut TimerQueue,
    pub scratch: &'a mut Scratch,
    pub reporter: Reporter<'a>,
}

/// Keeps the waiting attempts of the rules in one group, and finds their matches.
///
/// While an attempt waits, the matcher keeps a [`Handle`] for it in the record of its first event.
pub trait Matcher {
    /// How much it counts towards the limit on attempts, besides its stored events.
    fn size(&self) -> Size;

    fn alarms(&self) -> &Alarms;

    /// Offers the event to the attempts of its key, and to a new attempt if it `opens` one. Reports the matches.
    fn on_event(&mut self, turn: &Turn<'_>, resources: &mut Resources<'_>, key: KeyId, opens: bool);

    /// Wakes the targets whose alarms are still set for now. Reports the matches.
    fn on_timers(&mut self, turn: &Turn<'_>, resources: &mut Resources<'_>, targets: &[Handle]);

    /// Whether an attempt that began at `first_time` is past its window, and kept only because it is expired lazily.
    fn is_stale(&self, _turn: &Turn<'_>, _first_time: Nanos) -> bool {
        false
    }

    /// Gives an attempt up to stay within the limit. Gives its key, which is still to be tidied.
    fn drop_attempt(&mut self, turn: &Turn<'_>, resources: &mut Resources<'_>, first_event: EventId) -> KeyId;

    /// Ends the runs of the key that hold an event which another version has used. Gives how many attempts that ends.
    fn end_holders(
        &mut self,
        turn: &Turn<'_>,
        resources: &mut Resources<'_>,
        key: KeyId,
        is_used: &dyn Fn(EventMark) -> bool,
    ) -> u64;

    /// Ends the attempt if it only seems to be waiting. Otherwise tells the observer how far it has got.
    fn review_attempt(&mut self, turn: &Turn<'_>, resources: &mut Resources<'_>, first_event: EventId);

    /// Frees what the key no longer needs, and the key itself if nothing waits.
    fn tidy_key(&mut self, turn: &Turn<'_>, resources: &mut Resources<'_>, key: KeyId);
}
