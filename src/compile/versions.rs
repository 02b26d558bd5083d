//! Earlier versions of edited rules. They run beside the current ones until their attempts have ended, and begin none.

use foldhash::{HashMap, HashSet};
use jiff::tz::TimeZone;

use super::check::{check_earlier, order_with_versions};
use super::fingerprint::{key_fingerprint, suppress_fingerprint};
use super::ids::RuleId;
use super::rule::{Rule, RuleSet};
use super::settings::InputSettings;
use crate::event::Schema;
use crate::syntax::Sources;

/// Numbers the texts that rules have had. A later text has a higher number.
pub type Edition = u64;

/// An earlier text, and which of its rules go on.
#[derive(Clone, Debug)]
pub struct EarlierRules {
    pub edition: Edition,
    pub sources: Sources,
    pub names: Vec<String>,
    /// The zone that they ran in. If it is not known, it is taken to be as it is now.
    pub zone: Option<TimeZone>,
}

/// Adds the earlier versions to `set`, each before the later ones of its rule. It leaves out one whose rule has been
/// removed, whose source is gone, or that would feed a rule which it reads. Gives those that it has added.
pub(super) fn add_earlier(set: &mut RuleSet, earlier: &[EarlierRules], overrides: &InputSettings) -> Vec<EarlierRules> {
    let defined: HashSet<String> = set.defined_names().map(String::from).collect();
    let mut by_name: HashMap<String, Vec<Rule>> = HashMap::default();
    for EarlierRules { edition, sources, names, zone } in earlier {
        let overrides = overrides.in_zone(zone.clone());
        let Some((rules, was_defined)) = check_earlier(sources, &overrides, names, &mut set.schema) else { continue };
        let is_gone = |name: &str| was_defined.contains(name) && !defined.contains(name);
        for rule in rules.into_iter().filter(|rule| !rule.is_table() && !rule.types_read(&set.schema).any(is_gone)) {
            by_name.entry(rule.name.clone()).or_default().push(Rule { edition: Some(*edition), ..rule });
        }
    }
    let mut rules = Vec::new();
    for current in set.rules.drain(..) {
        let versions = by_name.remove(&current.name).filter(|_| !current.is_table()).unwrap_or_default();
        rules.extend(versions.into_iter().map(|rule| Rule { private: current.private, ..rule }));
        rules.push(current);
    }
    set.rules = order_with_versions(rules);
    link_versions(&mut set.rules, &set.schema);

    let kept_of = |text: &EarlierRules| {
        let of_edition = set.rules.iter().filter(|rule| rule.edition == Some(text.edition));
        EarlierRules { names: of_edition.map(|rule| rule.name.clone()).collect(), ..text.clone() }
    };
    earlier.iter().map(kept_of).filter(|text| !text.names.is_empty()).collect()
}

fn link_versions(rules: &mut [Rule], schema: &Schema) {
    let mut alike: HashMap<_, Vec<RuleId>> = HashMap::default();
    for (id, rule) in RuleId::all().zip(rules.iter()) {
        alike.entry((rule.kind, key_fingerprint(rule, schema))).or_default().push(id);
    }
    for ids in alike.into_values().filter(|ids| ids.len() > 1) {
        let suppressions: Vec<String> = ids.iter().map(|&id| suppress_fingerprint(&rules[id], schema)).collect();
        for (&id, own) in ids.iter().zip(&suppressions) {
            let others = || ids.iter().copied().zip(&suppressions).filter(|(other, _)| *other != id);
            rules[id].other_versions = others().map(|(other, _)| other).collect();
            rules[id].suppressing_alike =
                others().filter(|(_, theirs)| *theirs == own).map(|(other, _)| other).collect();
        }
    }
}
