//! The rows of a table from events. Those that the present moment has changed are also kept as they were.

use std::cell::OnceCell;
use std::hash::BuildHasher;
use std::net::IpAddr;
use std::ops::{Index, IndexMut};

use compact_str::CompactString;
use foldhash::HashMap;
use foldhash::fast::RandomState;
use smallvec::SmallVec;

use super::linked_order::LinkedOrder;
use super::networks::NetworkSet;
use super::stored::{PerRecord, Stored};
use crate::engine::state::ids::{HeldId, RowId};
use crate::engine::state::key_text::KeyTypes;
use crate::engine::state::slab::Slab;
use crate::event::{Nanos, Value};
use crate::hash_table::HashTable;

#[derive(Debug, Default)]
pub struct Row {
    pub key: CompactString,
    key_types: KeyTypes,
    /// A removed row keeps its record until the moment is over.
    pub is_present: bool,
    /// How many events it stands for.
    pub count: u64,
    pub changed: Changed,
    /// The ends of the list of its held events.
    pub oldest: HeldId,
    pub newest: HeldId,
    /// Its index among the earlier rows, if the present moment has changed it.
    earlier: Option<u32>,
}

/// When a row last changed. It orders the rows of engines that have a table between them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Changed {
    pub time: Nanos,
    /// The number of the event that came or, after all of those, of the one that left.
    pub cause: u64,
}

#[derive(Debug)]
struct EarlierRow {
    id: RowId,
    /// `None` if there was no row.
    time: Option<Nanos>,
}

#[derive(Debug)]
pub struct RowStore {
    records: Slab<RowId, Row>,
    index: HashTable,
    seed: RandomState,
    columns: PerRecord<RowId, Stored>,
    column_count: usize,
    key_length: usize,
    /// The values of keys that cannot be rebuilt from their text.
    unusual_keys: HashMap<RowId, Vec<Stored>>,
    /// The present ones, the least recently changed first.
    pub order: LinkedOrder<RowId>,
    present: usize,
    earlier: Vec<EarlierRow>,
    earlier_columns: Vec<Stored>,
    /// As before the present moment. It is made when `cidr` first asks.
    networks: OnceCell<NetworkSet>,
}

impl RowStore {
    pub fn new(key_length: usize, column_count: usize) -> RowStore {
        RowStore {
            records: Slab::default(),
            index: HashTable::default(),
            seed: RandomState::default(),
            columns: PerRecord::new(column_count),
            column_count,
            key_length,
            unusual_keys: HashMap::default(),
            order: LinkedOrder::default(),
            present: 0,
            earlier: Vec::new(),
            earlier_columns: Vec::new(),
            networks: OnceCell::new(),
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.present
    }

    #[inline]
    fn hash(&self, key: &str) -> u32 {
        self.seed.hash_one(key.as_bytes()) as u32
    }

    #[inline]
    pub fn find(&self, key: &str) -> Option<RowId> {
        self.index.find(self.hash(key), |id| self.key_length == 0 || self.records[RowId(id)].key == key).map(RowId)
    }

    /// A record with no row yet. [`RowStore::change`] has to follow.
    pub fn insert(&mut self, key: &str) -> RowId {
        let id = self.records.insert(Row { key: key.into(), ..Row::default() });
        self.columns.set(id, std::iter::repeat_n(Stored::Missing, self.column_count));
        self.index.insert(self.hash(key), id.0);
        id
    }

    /// `values` are read only if the key's text cannot give them back.
    pub fn set_key<'v>(&mut self, id: RowId, types: KeyTypes, values: impl Iterator<Item = Value<'v>>) {
        if std::mem::replace(&mut self[id].key_types, types) == KeyTypes::OTHER {
            self.unusual_keys.remove(&id);
        }
        if types == KeyTypes::OTHER {
            self.unusual_keys.insert(id, values.map(|value| Stored::new(&value)).collect());
        }
    }

    pub fn key_values(&self, id: RowId) -> SmallVec<[Value<'_>; 2]> {
        match self[id].key_types {
            KeyTypes::OTHER => self.unusual_keys[&id].iter().map(Stored::value).collect(),
            types => types.values(&self[id].key, self.key_length).collect(),
        }
    }

    #[inline]
    pub fn columns(&self, id: RowId) -> &[Stored] {
        self.columns.of(id)
    }

    /// The row is there if its count is above zero. It takes the `columns`, and leaves that list empty.
    #[inline]
    pub fn change(&mut self, id: RowId, columns: &mut Vec<Stored>, changed: Changed) {
        let row = &mut self.records[id];
        self.columns.of_mut(id).swap_with_slice(columns);
        if row.earlier.is_none() {
            row.earlier = Some(self.earlier.len() as u32);
            self.earlier.push(EarlierRow { id, time: row.is_present.then_some(row.changed.time) });
            self.earlier_columns.append(columns);
        }
        columns.clear();
        if row.is_present {
            self.order.remove(id);
            self.present -= 1;
        }
        (row.is_present, row.changed) = (row.count > 0, changed);
        if row.is_present {
            self.order.push(id);
            self.present += 1;
        }
    }

    /// Its columns and its time as they were before the present moment, if it was there.
    #[inline]
    pub fn before_the_moment(&self, id: RowId) -> Option<(&[Stored], Nanos)> {
        let row = &self[id];
        let Some(index) = row.earlier else { return row.is_present.then(|| (self.columns(id), row.changed.time)) };
        let time = self.earlier[index as usize].time?;
        Some((&self.earlier_columns[index as usize * self.column_count..][..self.column_count], time))
    }

    #[inline]
    pub fn end_moment(&mut self) {
        self.earlier_columns.clear();
        while let Some(EarlierRow { id, time }) = self.earlier.pop() {
            let row = &mut self.records[id];
            row.earlier = None;
            match (self.networks.get_mut(), time, row.is_present) {
                (Some(networks), None, true) => networks.add(&row.key),
                (Some(networks), Some(_), false) => networks.remove(&row.key),
                _ => {}
            }
            if !row.is_present {
                self.free(id);
            }
        }
    }

    fn free(&mut self, id: RowId) {
        self.index.remove(self.hash(&self[id].key), id.0);
        self.set_key(id, KeyTypes::default(), std::iter::empty());
        self[id] = Row::default();
        self.records.free(id);
    }

    pub fn has_address(&self, address: IpAddr) -> bool {
        let gather = || {
            let mut networks = NetworkSet::default();
            let rows = self.records.all().filter(|(id, _)| self.before_the_moment(*id).is_some());
            rows.for_each(|(_, row)| networks.add(&row.key));
            networks
        };
        self.networks.get_or_init(gather).contains(address)
    }
}

impl Index<RowId> for RowStore {
    type Output = Row;

    #[inline]
    fn index(&self, id: RowId) -> &Row {
        &self.records[id]
    }
}

impl IndexMut<RowId> for RowStore {
    #[inline]
    fn index_mut(&mut self, id: RowId) -> &mut Row {
        &mut self.records[id]
    }
}
