//! Lists of constants, arranged so that a lookup costs the same however long they are.

use std::net::{IpAddr, Ipv4Addr};

use foldhash::HashSet;
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use ipnet::IpNet;

use crate::event::time::{WideInstant, Zone};
use crate::event::{Comparison, Value};

#[derive(Debug)]
pub struct ConstantSet {
    items: Vec<Value<'static>>,
    /// Each item's hash, and its index in `items`.
    table: HashTable<(u64, usize)>,
    seed: RandomState,
    /// The instant of each item that has one, and whether the item is a time. Two texts are equal only as texts.
    instants: HashSet<(WideInstant, bool)>,
    zone: Zone,
}

impl ConstantSet {
    /// Up to this many, comparing each costs less than hashing.
    const FEW: usize = 4;

    pub fn new(values: impl IntoIterator<Item = Value<'static>>, zone: &Zone) -> ConstantSet {
        let mut set = ConstantSet {
            items: Vec::new(),
            table: HashTable::new(),
            seed: RandomState::default(),
            instants: HashSet::default(),
            zone: zone.clone(),
        };
        for value in values {
            set.instants.extend(value.instant(zone).map(|instant| (instant, matches!(value, Value::Time(_)))));
            let Some(hash) = value.equality_hash(&set.seed) else { continue };
            if set.table.find(hash, |&(_, place)| set.items[place] == value).is_none() {
                set.table.insert_unique(hash, (hash, set.items.len()), |&(hash, _)| hash);
                set.items.push(value);
            }
        }
        set
    }

    /// As written, without repeats and missing values.
    pub fn items(&self) -> &[Value<'static>] {
        &self.items
    }

    pub fn contains(&self, value: &Value<'_>) -> bool {
        if !self.instants.is_empty()
            && let Some(instant) = value.instant(&self.zone)
            && self.instants.contains(&(instant, !matches!(value, Value::Time(_))))
        {
            return true;
        }
        let equal = |item: &Value<'_>| value.compare(Comparison::Equal, item);
        if self.items.len() <= Self::FEW {
            return self.items.iter().any(equal);
        }
        let Some(hash) = value.equality_hash(&self.seed) else { return false };
        self.table.find(hash, |&(_, place)| equal(&self.items[place])).is_some()
    }
}

/// IP networks, sorted and without overlaps.
#[derive(Debug)]
pub struct Networks(Vec<IpNet>);

/// The text of an item that is neither a network nor an address.
#[derive(Debug)]
pub struct NotANetwork(pub String);

/// An address alone is a network of one.
pub fn parse_network(text: &str) -> Option<IpNet> {
    let Some(slash) = text.bytes().rposition(|byte| byte == b'/') else {
        return text.parse::<IpAddr>().ok().map(IpNet::from);
    };
    let (address, length) = (&text[..slash], &text[slash + 1..]);
    Some(IpNet::new(address.parse().ok()?, length.parse().ok()?).ok()?.trunc())
}

/// An address as logs write it, with or without a port, brackets or an IPv6 zone.
pub fn parse_address(address: &Value<'_>) -> Option<IpAddr> {
    let text = address.text()?;
    if let Ok(plain) = text.parse() {
        return Some(plain);
    }
    let host = match text.strip_prefix('[') {
        Some(bracketed) => bracketed.split_once(']')?.0,
        None if text.contains('%') => &text,
        None => text.rsplit_once([':', '#']).filter(|(_, port)| port.parse::<u16>().is_ok())?.0,
    };
    host.split('%').next()?.parse().ok()
}

impl Networks {
    /// From one network or a list of them.
    pub fn new(value: &Value<'_>) -> Result<Networks, NotANetwork> {
        let items = value.items_or_self();
        let mut networks = Vec::with_capacity(items.len());
        for item in items.iter() {
            let text = item.identity();
            networks.push(parse_network(&text).ok_or_else(|| NotANetwork(text.into_owned()))?);
        }
        Ok(Networks::of(networks))
    }

    /// They are as [`parse_network`] gives them.
    pub fn of(mut networks: Vec<IpNet>) -> Networks {
        // Most are IPv4, and those sort several times as fast as integers.
        let mut packed = Vec::with_capacity(networks.len());
        networks.retain(|network| {
            let IpNet::V4(network) = network else { return true };
            packed.push(u64::from(network.addr().to_bits()) << 8 | u64::from(network.prefix_len()));
            false
        });
        packed.sort_unstable();
        networks.sort_unstable_by_key(|network| (network.addr(), network.prefix_len()));
        let unpacked = |bits: u64| IpNet::new_assert(Ipv4Addr::from_bits((bits >> 8) as u32).into(), bits as u8);
        networks.splice(..0, packed.into_iter().map(unpacked));
        networks.dedup_by(|later, earlier| earlier.contains(&*later));
        Networks(networks)
    }

    pub fn memory(&self) -> usize {
        size_of_val(&self.0[..])
    }

    pub fn contains(&self, address: &Value<'_>) -> bool {
        parse_address(address).is_some_and(|address| self.has_address(address))
    }

    /// An IPv4 address in IPv6 form (`::ffff:10.0.0.1`) counts as both.
    pub fn has_address(&self, address: IpAddr) -> bool {
        let holds = |address: IpAddr| {
            let after = self.0.partition_point(|network| network.addr() <= address);
            self.0[..after].last().is_some_and(|network| network.contains(&address))
        };
        holds(address) || (address.is_ipv6() && holds(address.to_canonical()))
    }
}
