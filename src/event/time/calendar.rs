//! Instants as a zone's clocks show them, and text that is an ISO date or date-time.

use jiff::Timestamp;
use jiff::civil::DateTime;

use super::{Nanos, Reading, SECOND, TimeFormat, Zone};

/// Nanoseconds since the epoch. Unlike [`Nanos`], it reaches dates such as 9999-12-31, which often stands for "never".
pub type WideInstant = i128;

/// Whether the text starts as an ISO date does. This is much cheaper than reading it.
#[inline]
pub fn may_be_iso(text: &str) -> bool {
    matches!(text.as_bytes(), [b'0'..=b'9', _, _, _, b'-', _, _, b'-', _, _, rest @ ..]
        if matches!(rest.first(), None | Some(b'T' | b' ')))
}

impl Zone {
    /// The instant of an ISO date or date-time. With no offset it is in this zone, and the earlier of two.
    pub fn iso_instant(&self, text: &str) -> Option<WideInstant> {
        if !may_be_iso(text) {
            return None;
        }
        let Ok(Reading::Stamp(stamp)) = TimeFormat::Any.read(text, self) else { return None };
        let local = stamp.local_seconds(stamp.year?).ok()?;
        // Zones' rules end a day before 9999 does.
        let of_zone = || self.offsets(local).map_or(0, |[earlier, _]| earlier.seconds());
        let offset = stamp.offset.or(self.fixed).unwrap_or_else(of_zone);
        Some(WideInstant::from(local - i64::from(offset)) * WideInstant::from(SECOND) + WideInstant::from(stamp.nanos))
    }

    /// What its clocks show at that instant.
    pub fn local(&self, time: WideInstant) -> Option<DateTime> {
        Some(self.rules.to_datetime(Timestamp::from_nanosecond(time).ok()?))
    }

    /// The first instant at which its clocks show `local`. For a time that they skip, it is when they skip it.
    pub(super) fn first_instant(&self, local: DateTime) -> Option<Nanos> {
        let instants = self.rules.to_ambiguous_timestamp(local);
        let mut first = instants.earlier().ok()?;
        if instants.is_ambiguous() && self.rules.to_datetime(first) != local {
            first = self.rules.following(first).next()?.timestamp();
        }
        first.as_nanosecond().try_into().ok()
    }

    /// How far its clocks are ahead of UTC at that instant.
    pub(super) fn offset_at(&self, time: Nanos) -> Nanos {
        Nanos::from(self.fixed.unwrap_or_else(|| self.rules.to_offset(whole_second(time)).seconds())) * SECOND
    }

    /// The next instant at which its clocks may change.
    pub(super) fn next_change(&self, after: Nanos) -> Option<Nanos> {
        self.rules.following(whole_second(after)).next()?.timestamp().as_nanosecond().try_into().ok()
    }
}

/// Clocks change only on whole seconds.
fn whole_second(time: Nanos) -> Timestamp {
    Timestamp::from_second(time.div_euclid(SECOND)).expect("jiff's instants cover all of ours")
}
