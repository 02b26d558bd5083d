//! The ids of the engine's records.
//!
//! Each type has a `NONE`, which is also its default. An `Option` would double the size of every link.

/// The position of a record in a slab.
pub trait Id: Copy {
    fn from_position(position: u32) -> Self;
    fn position(self) -> usize;
}

macro_rules! id_type {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub u32);

        impl $name {
            pub const NONE: $name = $name(crate::hash_table::NONE);
        }

        impl Default for $name {
            #[inline]
            fn default() -> $name {
                $name::NONE
            }
        }

        impl Id for $name {
            #[inline]
            fn from_position(position: u32) -> $name {
                $name(position)
            }

            #[inline]
            fn position(self) -> usize {
                self.0 as usize
            }
        }
    };
}

id_type! {
    /// A stored event. An event starts at most one attempt, so an attempt is known by the id of its first event.
    EventId
}
id_type! {
    /// A key that has something waiting.
    KeyId
}
id_type! {
    /// One run of the automaton.
    RunId
}
id_type! {
    /// The older part of a list of taken events.
    LinkId
}
id_type! {
    /// One key's events for all of a rule's shared loops.
    LoopSetId
}
id_type! {
    /// A list of takes that merged attempts had in common.
    SequenceId
}
id_type! {
    /// The rules of one shape, which share a store and a matcher.
    GroupId
}
id_type! {
    /// A table, among those of its program.
    TableId
}
id_type! {
    /// A row of a table from events.
    RowId
}
id_type! {
    /// An event that a table holds.
    HeldId
}
id_type! {
    /// What a matcher files an attempt or an alarm under: a run if it steps runs, and a key if it defers its search.
    /// A table's timer has `NONE`.
    Handle
}

impl Handle {
    #[inline]
    pub fn run(self) -> RunId {
        RunId(self.0)
    }

    #[inline]
    pub fn key(self) -> KeyId {
        KeyId(self.0)
    }
}

impl From<RunId> for Handle {
    #[inline]
    fn from(run: RunId) -> Handle {
        Handle(run.0)
    }
}

impl From<KeyId> for Handle {
    #[inline]
    fn from(key: KeyId) -> Handle {
        Handle(key.0)
    }
}

/// An event's sequence number among those that one rule has seen, from 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct EventNumber(pub u64);

impl EventNumber {
    /// Before every event.
    pub const START: EventNumber = EventNumber(0);
    /// After every event.
    pub const END: EventNumber = EventNumber(u64::MAX);

    #[inline]
    pub fn next(self) -> EventNumber {
        EventNumber(self.0 + 1)
    }
}

/// An attempt, with its key.
#[derive(Clone, Copy, Debug)]
pub struct AttemptRef {
    pub key: KeyId,
    pub first_event: EventId,
}
