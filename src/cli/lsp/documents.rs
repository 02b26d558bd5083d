//! The texts that the editor has open, and which files each is checked together with.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use lsp_types::Url;

use super::rule_set::{RuleFile, RuleSet};
use crate::cli::rules;
use crate::connectors::file::rule_files;
use crate::syntax::{Token, lex};

#[derive(Default)]
pub struct Documents {
    open: BTreeMap<Url, Document>,
    /// Those that have been worked out since the last change.
    rule_sets: Vec<Rc<RuleSet>>,
}

struct Document {
    version: i32,
    text: String,
}

impl Documents {
    pub fn set(&mut self, uri: Url, version: i32, text: String) {
        self.open.insert(uri, Document { version, text });
        self.forget_rule_sets();
    }

    pub fn close(&mut self, uri: &Url) {
        self.open.remove(uri);
        self.forget_rule_sets();
    }

    /// Files that are not open are then read again.
    pub fn forget_rule_sets(&mut self) {
        self.rule_sets.clear();
    }

    /// Those of all the open documents.
    pub fn rule_sets(&mut self) -> Vec<Rc<RuleSet>> {
        for uri in self.open.keys().cloned().collect::<Vec<_>>() {
            self.rule_set_of(&uri);
        }
        self.rule_sets.clone()
    }

    /// The set of an open document, and its number in that set.
    pub fn rule_set_of(&mut self, uri: &Url) -> Option<(Rc<RuleSet>, u32)> {
        let find = |set: &Rc<RuleSet>| Some((Rc::clone(set), set.number_of(uri)?));
        if let Some(found) = self.rule_sets.iter().find_map(find) {
            return Some(found);
        }
        let own = self.open_file(uri)?;
        let set = Rc::new(RuleSet::new(self.files_of_folder(uri).unwrap_or_else(|| vec![own])));
        self.rule_sets.push(Rc::clone(&set));
        find(&set)
    }

    fn open_file(&self, uri: &Url) -> Option<RuleFile> {
        let Document { version, text } = self.open.get(uri)?;
        Some(RuleFile { uri: uri.clone(), version: Some(*version), text: text.clone() })
    }

    /// The rule files beside a document, as `cantab run FOLDER` would read them if all were saved. `None` if the document
    /// is not one of them, or they cannot be one set.
    fn files_of_folder(&self, uri: &Url) -> Option<Vec<RuleFile>> {
        let own_path = uri.to_file_path().ok().filter(|path| rule_files::is_read_with_folder(path))?;
        let folder = own_path.parent()?;
        let saved = rule_files::files_in(folder).unwrap_or_default();
        let mut paths: BTreeMap<PathBuf, Option<&Url>> = saved.into_iter().map(|path| (path, None)).collect();
        for open in self.open.keys() {
            let is_beside = |path: &PathBuf| path.parent() == Some(folder) && rule_files::is_read_with_folder(path);
            paths.extend(open.to_file_path().ok().filter(is_beside).map(|path| (path, Some(open))));
        }
        let read =
            |(path, open): (PathBuf, Option<&Url>)| open.map_or_else(|| saved_file(&path), |uri| self.open_file(uri));
        let files: Vec<RuleFile> = paths.into_iter().filter_map(read).collect();
        // A set has one such block at most, so these files are run one at a time.
        let are_apart = files.iter().filter(|file| has_plain_input_block(&file.text)).count() > 1;
        (!are_apart).then_some(files)
    }
}

/// `None` if it cannot be read.
fn saved_file(path: &Path) -> Option<RuleFile> {
    let text = rules::read(path).ok()?.text(0).to_owned();
    Some(RuleFile { uri: Url::from_file_path(path).ok()?, version: None, text })
}

fn has_plain_input_block(text: &str) -> bool {
    let is_block = |tokens: &[(u32, Token, u32)]| {
        matches!(tokens, [(_, Token::Input, _), (_, Token::OpenBrace, _), _, (_, Token::Colon, _)])
    };
    lex(text).windows(4).any(is_block)
}
