//! The keys of a table, as networks.

use std::collections::BTreeMap;
use std::net::IpAddr;

use foldhash::HashMap;
use ipnet::IpNet;

use crate::compile::expr::parse_network;

/// An address is sought once for each length of prefix that some network has.
#[derive(Debug, Default)]
pub struct NetworkSet {
    /// Several keys can spell one network.
    counts: HashMap<IpNet, u32>,
    /// How many there are of each family and length of prefix. The family is whether it is IPv6.
    lengths: BTreeMap<(bool, u8), u32>,
}

impl NetworkSet {
    /// A key that is not a network is left out.
    pub fn add(&mut self, key: &str) {
        if let Some(network) = parse_network(key) {
            *self.counts.entry(network).or_default() += 1;
            *self.lengths.entry((network.addr().is_ipv6(), network.prefix_len())).or_default() += 1;
        }
    }

    pub fn remove(&mut self, key: &str) {
        let Some(network) = parse_network(key) else { return };
        match self.counts.get_mut(&network) {
            Some(count @ 2..) => *count -= 1,
            _ => _ = self.counts.remove(&network),
        }
        let length = (network.addr().is_ipv6(), network.prefix_len());
        match self.lengths.get_mut(&length) {
            Some(count @ 2..) => *count -= 1,
            _ => _ = self.lengths.remove(&length),
        }
    }

    /// An IPv4 address in IPv6 form counts as both.
    pub fn contains(&self, address: IpAddr) -> bool {
        let holds = |address: IpAddr| {
            let mut lengths = self.lengths.range((address.is_ipv6(), 0)..=(address.is_ipv6(), u8::MAX));
            lengths.any(|(&(_, length), _)| {
                IpNet::new(address, length).is_ok_and(|network| self.counts.contains_key(&network.trunc()))
            })
        };
        holds(address) || (address.is_ipv6() && holds(address.to_canonical()))
    }
}
