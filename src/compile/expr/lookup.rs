//! Lookups in tables, and what answers them.

use std::net::IpAddr;

use crate::event::{Path, TypeId, Value};

/// A table, as a lookup names it.
#[derive(Clone, Debug)]
pub struct TableName {
    pub name: String,
    /// In the schema of the lookup, which for a subscriber's is not that of the table.
    pub kind: TypeId,
}

#[derive(Debug)]
pub struct Lookup {
    pub table: TableName,
    /// The empty path is the whole row.
    pub column: Path,
}

/// The rows of all tables. A table that it does not have has none.
pub trait Rows {
    fn read(&self, table: &TableName, key: &[Value<'_>], column: &Path) -> Value<'_>;

    fn has_row(&self, table: &TableName, key: &[Value<'_>]) -> bool;

    /// Whether the key of some row is a network that has the address.
    fn has_address(&self, table: &TableName, address: IpAddr) -> bool;
}
