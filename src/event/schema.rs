//! The types and fields that a program reads, numbered so that the hot path never compares names.

use std::fmt;

use foldhash::HashMap;

/// See [`Path::of_input_name`].
pub const INPUT_NAME: &str = "sys.input";

/// An event type that some rule names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TypeId(pub u32);

impl TypeId {
    /// No type, or one that no rule names.
    pub const OTHER: TypeId = TypeId(0);

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// The position of a field among an event's cells.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FieldId(pub u32);

impl FieldId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum PathStep {
    Name(String),
    Index(usize),
}

/// `source.ip` or `args[0]`. It finds nested objects and flat dotted keys alike.
///
/// Two paths are special: `type` is the event's type, whichever field gave it, and the empty path
/// is the whole event as a JSON object.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Path(pub Vec<PathStep>);

impl Path {
    pub fn name(name: &str) -> Path {
        Path(vec![PathStep::Name(name.to_owned())])
    }

    pub fn first_name(&self) -> Option<&str> {
        if let Some(PathStep::Name(name)) = self.0.first() { Some(name) } else { None }
    }

    /// The field in which a record is given the name of its input, if the rules read that.
    pub fn of_input_name() -> Path {
        Path::name(INPUT_NAME)
    }

    /// The field in which whoever runs an engine marks each event, to know it again in a detection. No rule can name it.
    pub fn of_tag() -> Path {
        Path::name("")
    }

    /// Whether the two are equal, or one leads into the other.
    pub fn overlaps(&self, other: &Path) -> bool {
        self.0.starts_with(&other.0) || other.0.starts_with(&self.0)
    }
}

impl fmt::Display for Path {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, step) in self.0.iter().enumerate() {
            match step {
                PathStep::Name(name) if position == 0 => write!(out, "{name}")?,
                PathStep::Name(name) => write!(out, ".{name}")?,
                PathStep::Index(index) => write!(out, "[{index}]")?,
            }
        }
        Ok(())
    }
}

/// Tells a decoder which fields to build and which types to tell apart.
#[derive(Clone, Debug, Default)]
pub struct Schema {
    type_names: Vec<String>,
    type_ids: HashMap<String, TypeId>,
    paths: Vec<Path>,
    field_ids: HashMap<Path, FieldId>,
}

impl Schema {
    pub fn add_type(&mut self, name: &str) -> TypeId {
        if let Some(&id) = self.type_ids.get(name) {
            return id;
        }
        self.type_names.push(name.to_owned());
        let id = TypeId(self.type_names.len() as u32);
        self.type_ids.insert(name.to_owned(), id);
        id
    }

    pub fn type_id(&self, name: &str) -> TypeId {
        self.type_ids.get(name).copied().unwrap_or(TypeId::OTHER)
    }

    pub fn type_name(&self, id: TypeId) -> Option<&str> {
        Some(&self.type_names[id.index().checked_sub(1)?])
    }

    /// One more than the highest type id.
    pub fn type_count(&self) -> usize {
        self.type_names.len() + 1
    }

    pub fn add_field(&mut self, path: &Path) -> FieldId {
        if let Some(id) = self.field_id(path) {
            return id;
        }
        let id = FieldId(self.paths.len() as u32);
        self.paths.push(path.clone());
        self.field_ids.insert(path.clone(), id);
        id
    }

    pub fn field_id(&self, path: &Path) -> Option<FieldId> {
        self.field_ids.get(path).copied()
    }

    /// Indexed by [`FieldId`].
    pub fn paths(&self) -> &[Path] {
        &self.paths
    }
}
