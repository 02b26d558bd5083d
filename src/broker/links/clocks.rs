//! How far the brokers behind each `--link` have got. The clock here follows the slowest.

use crate::event::Nanos;
use crate::event::time::{SECOND, format_time};

/// Events that are no older than this are of the present.
const MAX_CURRENT_AGE: Nanos = 60 * SECOND;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LinkClock {
    /// Any earlier event that it sends from now on was delayed for longer than its hold.
    At(Nanos),
    /// It has had no event. Live ones would be from this time on.
    Unset { present: Nanos },
}

pub struct LinkClocks(Vec<Link>);

struct Link {
    /// Its address, until its broker has given its name.
    name: String,
    clock: Option<LinkClock>,
    /// It has been down for too long.
    is_given_up: bool,
    /// Nothing has been wanted of it yet.
    is_idle: bool,
}

impl Link {
    fn is_waited_for(&self) -> bool {
        !self.is_given_up && !self.is_idle
    }
}

impl LinkClocks {
    pub fn new(addresses: &[String]) -> LinkClocks {
        let link = |address: &String| Link { name: address.clone(), clock: None, is_given_up: false, is_idle: false };
        LinkClocks(addresses.iter().map(link).collect())
    }

    /// For a broker that has been read from the store again. Each link has to say anew how far it has got.
    pub fn inherit(&mut self, earlier: &LinkClocks) {
        for (link, earlier) in self.0.iter_mut().zip(&earlier.0) {
            (link.is_given_up, link.is_idle) = (earlier.is_given_up, earlier.is_idle);
        }
    }

    pub fn set_clock(&mut self, link: usize, name: &str, clock: LinkClock) {
        name.clone_into(&mut self.0[link].name);
        self.0[link].clock = Some(clock);
    }

    pub fn set_waited_for(&mut self, link: usize, is_waited_for: bool) {
        self.0[link].is_given_up = !is_waited_for;
    }

    pub fn set_idle(&mut self, link: usize, is_idle: bool) {
        self.0[link].is_idle = is_idle;
    }

    /// Events up to this may go to the rules. `newest` is the latest time of any event here, and `now` is the wall's.
    pub fn bound(&self, newest: Option<Nanos>, now: Nanos) -> Option<Nanos> {
        self.bounds(newest, now).map(|(bound, _)| bound).min()
    }

    pub fn is_slowest(&self, link: usize, newest: Option<Nanos>, now: Nanos) -> bool {
        self.bounds(newest, now).min().is_some_and(|(_, slowest)| slowest == link)
    }

    /// That of each link that is waited for, with its position.
    fn bounds(&self, newest: Option<Nanos>, now: Nanos) -> impl Iterator<Item = (Nanos, usize)> {
        let times =
            self.0.iter().filter_map(|link| if let LinkClock::At(time) = link.clock? { Some(time) } else { None });
        // A site with no events does not hold up live ones. But where history is being fed, its share may still come.
        let is_live = times.chain(newest).any(|time| time >= now.saturating_sub(MAX_CURRENT_AGE));
        let last = self.0.iter().rposition(|link| link.is_waited_for());
        self.0.iter().enumerate().filter(|(_, link)| link.is_waited_for()).map(move |(position, link)| {
            let time = match link.clock {
                Some(LinkClock::At(time)) => time,
                Some(LinkClock::Unset { present }) if is_live => present,
                _ => Nanos::MIN,
            };
            // It may still send events of that very time, which go before those of the links after it.
            (time.saturating_sub(Nanos::from(Some(position) != last)), position)
        })
    }

    /// The lowest `present`, unless some link has a clock or has not been heard from.
    pub fn present_if_all_unset(&self) -> Option<Nanos> {
        self.0.iter().filter(|link| link.is_waited_for()).try_fold(Nanos::MAX, |lowest, link| match link.clock {
            Some(LinkClock::Unset { present }) => Some(lowest.min(present)),
            _ => None,
        })
    }

    /// Names the link that keeps the clock well behind `own_bound`, where it would otherwise be, if one does.
    pub fn hold_up(&self, newest: Option<Nanos>, own_bound: Option<Nanos>, now: Nanos) -> Option<String> {
        let (bound, position) = self.bounds(newest, now).min()?;
        let Link { name, clock, .. } = &self.0[position];
        let state = match clock {
            None => "which has not said how far it has got".into(),
            // Its reports come every so often, and so it is always a little behind.
            Some(_) if bound >= own_bound?.saturating_sub(2 * SECOND) => return None,
            Some(LinkClock::At(time)) => format!("whose clock was last at {}", format_time(*time)),
            Some(LinkClock::Unset { .. }) => "which has had no event yet".into(),
        };
        Some(format!("the clock waits for the link {name}, {state}"))
    }
}

#[cfg(test)]
mod tests {
    use super::LinkClock::{At, Unset};
    use super::*;

    #[test]
    fn the_bound_is_the_slowest_clock_and_an_empty_site_holds_up_only_history() {
        const NOW: Nanos = 1_000 * SECOND;
        let empty = Some(Unset { present: NOW - 9 });
        for (first, second, expected) in [
            (Some(At(5)), Some(At(7)), 4),
            (Some(At(7)), Some(At(5)), 5),
            (Some(At(7)), None, Nanos::MIN),
            (Some(At(7)), empty, Nanos::MIN),
            (Some(At(NOW)), empty, NOW - 9),
        ] {
            let mut clocks = LinkClocks::new(&["a".into(), "b".into()]);
            for (link, clock) in [first, second].into_iter().enumerate() {
                clock.inspect(|clock| clocks.set_clock(link, "site", *clock));
            }
            assert_eq!(clocks.bound(None, NOW), Some(expected), "{first:?} {second:?}");
        }
    }
}
