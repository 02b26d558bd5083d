//! The fields that any subscription reads, each built once for an event.

use foldhash::HashMap;

use super::slots::Slots;
use crate::codec::Projector;
use crate::event::{FieldId, Path};

#[derive(Default)]
pub struct Fields {
    paths: Slots<Path>,
    /// Each path's cell, and how many filters read it.
    users: HashMap<Path, (FieldId, usize)>,
    projector: Option<Projector>,
}

impl Fields {
    pub fn add(&mut self, path: &Path) -> FieldId {
        let (cell, users) = self.users.entry(path.clone()).or_insert_with(|| {
            self.projector = None;
            (FieldId(self.paths.insert(path.clone())), 0)
        });
        *users += 1;
        *cell
    }

    pub fn remove(&mut self, path: &Path) {
        let (cell, users) = self.users.get_mut(path).expect("it was added");
        *users -= 1;
        if *users == 0 {
            self.paths.remove(cell.0);
            self.users.remove(path);
            self.projector = None;
        }
    }

    pub fn projector(&mut self) -> &mut Projector {
        self.projector.get_or_insert_with(|| {
            let used = self.paths.items.iter().rposition(Option::is_some).map_or(0, |last| last + 1);
            Projector::with_holes(self.paths.items[..used].iter().map(Option::as_ref), None)
        })
    }
}
