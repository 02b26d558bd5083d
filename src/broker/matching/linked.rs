//! What a broker does for its links: takes their events once, and waits for their clocks.

use serde_json::Value;

use super::broker::{Broker, Publication};
use crate::broker::links::{LinkClock, OriginMark};
use crate::event::Nanos;

impl Broker {
    /// Leaves out the events that have come before. `token` is the sender's, if it needed one. Gives the marks to store.
    pub fn publish_linked(
        &mut self,
        mut publication: Publication,
        token: &str,
        now: Nanos,
    ) -> Vec<(String, OriginMark)> {
        let marks = self.origins.drop_repeats(&mut publication.batches, token);
        // Only a key can be refused, and it has none.
        _ = self.publish(publication, now);
        marks
    }

    /// `link` is a position among [`BrokerOptions::links`](super::options::BrokerOptions::links), here and below.
    pub fn set_link_clock(&mut self, link: usize, name: &str, clock: LinkClock, now: Nanos) {
        self.links.set_clock(link, name, clock);
        self.follow_links(now);
        self.tick(now);
    }

    /// Logs a `sys.LinkDown`, and then lets the clock go on without the link.
    pub fn go_on_without_link(&mut self, link: usize, fields: &Value, now: Nanos) {
        self.report("sys.LinkDown", fields, now);
        self.links.set_waited_for(link, false);
        self.follow_links(now);
        self.tick(now);
    }

    pub fn wait_for_link_again(&mut self, link: usize, fields: &Value, now: Nanos) {
        self.links.set_waited_for(link, true);
        self.follow_links(now);
        self.report("sys.LinkUp", fields, now);
    }

    pub fn set_link_idle(&mut self, link: usize, is_idle: bool, now: Nanos) {
        self.links.set_idle(link, is_idle);
        self.follow_links(now);
        self.tick(now);
    }

    pub(super) fn follow_links(&mut self, now: Nanos) {
        self.sequencer.set_link_bound(self.links.bound(self.sequencer.newest(), now), now);
    }

    /// False while more events from this link, or from a peer, could only pile up behind a slower link.
    pub fn has_room_for(&self, link: Option<usize>, now: Nanos) -> bool {
        !self.sequencer.is_filling_up_behind_link()
            || link.is_some_and(|link| self.links.is_slowest(link, self.sequencer.newest(), now))
    }

    /// What it tells the brokers that wait for it, of the events that it will log from now on.
    pub fn clock_for_links(&self, now: Nanos) -> Option<LinkClock> {
        if let Some(time) = self.sequencer.time() {
            return Some(LinkClock::At(time));
        }
        let present = if self.options.order.follows_wall { now - self.sequencer.hold().span() } else { Nanos::MIN };
        let of_links = self.links.present_if_all_unset().filter(|_| self.sequencer.newest().is_none())?;
        Some(LinkClock::Unset { present: present.min(of_links) })
    }
}
