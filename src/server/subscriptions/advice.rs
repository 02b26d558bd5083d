//! Refuses a subscription that can never deliver, and warns of one that probably will not.

use std::collections::BTreeSet;

use super::filter::CompiledFilter;
use super::recent::visit_recent;
use crate::broker::{Filter, Kind, Pattern};
use crate::codec::{JsonEvent, Projector};
use crate::compile::Program;
use crate::compile::rule::Rule;
use crate::event::{FieldId, Path, TypeId, Value, json};
use crate::pipeline::fields_expected_of_input;
use crate::server::error::{Error, Result};
use crate::server::state::Shared;
use crate::syntax::{did_you_mean, lex, quote};

pub const FAMILY_HELP: &str =
    "for a family of types write `any(type like 'tick.*')`, or list them as in `(tick.buy | tick.sell)`";
const MAX_WARNINGS: usize = 5;
/// How many names of fields are gathered for a suggestion.
const MAX_NAMES: usize = 200;

pub async fn advise(shared: &Shared, compiled: &CompiledFilter) -> Result<Vec<String>> {
    let CompiledFilter { spec, filter, pattern, .. } = compiled;
    spec.types.iter().flat_map(|types| types.split(',')).try_for_each(|glob| check_wildcards(glob.trim()))?;
    let condition = spec.condition.as_deref().unwrap_or_default();
    let mut warnings = Vec::new();
    if let Some((pattern, text)) = pattern.as_ref().zip(spec.pattern.as_deref()) {
        let (program, remedy) = (&pattern.program, "add it to the pattern with `emit`, or test it inside the pattern");
        let (missing, causes) = check_emitted(filter, condition, program, &[&program.rules[0]], remedy);
        if !causes.is_empty() && filter.fails_without(&missing) {
            return Err(Error::invalid(format!("this would never deliver: {}", causes.join(". "))));
        }
        warnings.extend(causes);
        warnings.extend(check_stars(shared, filter, pattern, text).await);
        warnings.extend(check_fields_of_pattern(shared, filter, pattern, text).await);
    } else if !filter.paths().is_empty() {
        let running = shared.plan.get();
        let rule_named = |glob: &str| {
            running.program.current_rules().find(|rule| rule.name == glob.trim() && !rule.private && !rule.is_table())
        };
        warnings = match spec.types.as_deref().unwrap_or("*").split(',').map(rule_named).collect::<Option<Vec<_>>>() {
            Some(rules) => check_emitted(filter, condition, &running.program, &rules, "add it to the rule's `emit`").1,
            None => check_fields(shared, filter, condition).await,
        };
    }
    warnings.truncate(MAX_WARNINGS);
    Ok(warnings)
}

/// An event that lacks the field is in no order, so a wrong name would quietly lend everything at once.
pub async fn check_order_by(shared: &Shared, compiled: &CompiledFilter, path: &Path) -> Result<Option<String>> {
    let (filter, name) = (&compiled.filter, quote(&path.to_string()));
    if let Some(Pattern { program, .. }) = &compiled.pattern {
        if path.first_name().is_some_and(|name| program.detection_fields(program.rules.iter()).has(name)) {
            return Ok(None);
        }
        return Err(Error::invalid(format!(
            "`order_by` is {name}, which the matches do not have; add it with `emit` or `by`"
        )));
    }
    let sample = Sample::take(shared, filter, |kind| filter.admits(kind), std::slice::from_ref(path)).await;
    let is_unseen = !sample.types.is_empty() && !sample.unseen.is_empty();
    Ok(is_unseen.then(|| {
        format!(
            "`order_by` is {name}, which no recent event of its types has had{}",
            sample.suggestion(&path.to_string())
        )
    }))
}

/// Refuses NATS's `>`, and MQTT's `#` and `+`.
fn check_wildcards(glob: &str) -> Result<()> {
    let is_foreign = |part: &str| matches!(part.trim_end_matches(['.', '/']), ">" | "#" | "+");
    // A query turns `+` into a space, which has been trimmed.
    let spelt = if glob.ends_with('/') { format!("{glob}+") } else { glob.replace("/ /", "/+/") };
    if !spelt.split_inclusive(['.', '/']).any(is_foreign) {
        return Ok(());
    }
    let mend = |part: &str| if is_foreign(part) { format!("*{}", &part[1..]) } else { part.to_owned() };
    let meant: String = spelt.split_inclusive(['.', '/']).map(mend).collect();
    let mut help = format!("write {}", quote(&meant));
    if meant.contains('/') {
        help += &format!(", or {} if the types have dots", quote(&meant.replace('/', ".")));
    }
    Err(Error::invalid(format!(
        "{} has another broker's wildcard; {help}. Here `*` is any text, and `?` is any one character",
        quote(&spelt)
    )))
}

/// The fields that the condition reads and that no detection of these rules has, and a warning for each.
fn check_emitted<'f>(
    filter: &'f Filter,
    condition: &str,
    program: &Program,
    rules: &[&Rule],
    remedy: &str,
) -> (Vec<&'f Path>, Vec<String>) {
    let fields = program.detection_fields(rules.iter().copied());
    let missing: Vec<&Path> =
        filter.paths().iter().filter(|path| path.first_name().is_some_and(|name| !fields.has(name))).collect();
    let words = words_in_place_of_text(condition);
    let describe = |path: &&Path| {
        let name = path.to_string();
        let help = if words.contains(&*name) { Some(quoting_help(&name)) } else { did_you_mean(&name, fields.names()) };
        let cause = format!("`where` reads {}, which the detections do not have", quote(&name));
        format!("{cause}; {}", help.as_deref().unwrap_or(remedy))
    };
    let causes = missing.iter().map(describe).collect();
    (missing, causes)
}

async fn check_fields(shared: &Shared, filter: &Filter, condition: &str) -> Vec<String> {
    let sample = Sample::take(shared, filter, |kind| filter.admits(kind), filter.paths()).await;
    sample.warnings("`where`", condition, !sample.types.is_empty())
}

async fn check_fields_of_pattern(shared: &Shared, filter: &Filter, pattern: &Pattern, text: &str) -> Vec<String> {
    let fields = fields_expected_of_input(&pattern.program);
    let paths: Vec<Path> = fields.iter().map(|field| pattern.program.schema.paths()[field.index()].clone()).collect();
    let takes_any = pattern.program.rules[0].atoms.iter().any(|atom| atom.kind.is_none());
    let is_taken = |kind: &Kind| takes_any || pattern.types_taken().any(|name| name == kind.name);
    let sample = Sample::take(shared, filter, is_taken, &paths).await;
    // A type that has not come yet may bring any field.
    let has_every_type = !sample.types.is_empty() && pattern.types_taken().all(|name| sample.types.contains(name));
    sample.warnings("the pattern", text, has_every_type)
}

/// Warns of a type with a `*`, unless there are events of just that type.
async fn check_stars(shared: &Shared, filter: &Filter, pattern: &Pattern, text: &str) -> Vec<String> {
    let running = shared.plan.get();
    let is_rule = |name: &str| running.program.current_rules().any(|rule| rule.name == name && !rule.private);
    let has_star = |name: &&str| name.contains('*') || text.contains(&format!("{name}*"));
    let mut starred: BTreeSet<&str> = pattern.types_taken().filter(has_star).collect();
    starred.retain(|name| !is_rule(name));
    let mut unseen = starred.clone();
    if !starred.is_empty() {
        let visit = |record: &JsonEvent<'_>| {
            unseen.remove(record.name);
            !unseen.is_empty()
        };
        visit_recent(shared, filter.viewer(), |kind| starred.contains(&*kind.name), visit).await;
    }
    let describe = |name: &str| {
        let meaning = if name.contains('*') { "is part of a type's name" } else { "repeats what is before it" };
        format!("in a pattern `*` {meaning}, and no recent event has had the type {}; {FAMILY_HELP}", quote(name))
    };
    unseen.into_iter().map(describe).collect()
}

/// What the latest events show of some fields.
struct Sample {
    types: BTreeSet<String>,
    unseen: Vec<Path>,
    /// Those that the events had instead.
    names: BTreeSet<String>,
}

impl Sample {
    /// `text` is that of the `reader`. Unless the sample `is_telling`, only words in place of text are warned of.
    fn warnings(&self, reader: &str, text: &str, is_telling: bool) -> Vec<String> {
        let words = words_in_place_of_text(text);
        let describe = |name: String| {
            if words.contains(&*name) {
                return Some(word_warning(&name));
            }
            let cause = format!("{reader} reads {}, which no recent event of its types has had", quote(&name));
            is_telling.then(|| cause + &self.suggestion(&name))
        };
        self.unseen.iter().map(Path::to_string).filter_map(describe).collect()
    }

    /// The end of a warning, which may be empty.
    fn suggestion(&self, name: &str) -> String {
        did_you_mean(name, self.names.iter().map(String::as_str)).map(|help| format!("; {help}")).unwrap_or_default()
    }

    async fn take(shared: &Shared, filter: &Filter, wanted: impl Fn(&Kind) -> bool, paths: &[Path]) -> Sample {
        let mut unseen: Vec<usize> = (0..paths.len()).collect();
        let (mut count, mut names, mut types) = (0, BTreeSet::new(), BTreeSet::new());
        let mut projector = None;
        let visit = |record: &JsonEvent<'_>| {
            let event =
                projector.get_or_insert_with(|| Projector::new(paths, None)).event(record, TypeId::OTHER, false);
            unseen.retain(|field| matches!(event.field(FieldId(*field as u32)), Value::Missing));
            count += 1;
            if !types.contains(record.name) {
                types.insert(record.name.to_owned());
            }
            if !unseen.is_empty() && count.max(names.len()) < MAX_NAMES {
                names.extend(json::members(record.json).unwrap_or_default().into_keys().take(MAX_NAMES));
            }
            !unseen.is_empty()
        };
        if !paths.is_empty() {
            visit_recent(shared, filter.viewer(), wanted, visit).await;
        }
        Sample { types, unseen: unseen.into_iter().map(|field| paths[field].clone()).collect(), names }
    }
}

/// The bare words that stand where text usually does, such as `AAPL` in `sym == AAPL` or `sym in [AAPL]`.
fn words_in_place_of_text(text: &str) -> BTreeSet<&str> {
    let tokens: Vec<&str> = lex(text).into_iter().map(|(start, _, end)| &text[start as usize..end as usize]).collect();
    let (mut words, mut is_in_list) = (BTreeSet::new(), false);
    for (position, pair) in tokens.windows(2).enumerate() {
        is_in_list = pair == ["in", "["] || is_in_list && pair[1] != "]";
        let goes_on = tokens.get(position + 2).is_some_and(|next| [".", "(", "["].contains(next));
        if (is_in_list || ["==", "!=", "like", "ilike"].contains(&pair[0])) && !goes_on {
            words.insert(pair[1]);
        }
    }
    words
}

fn word_warning(word: &str) -> String {
    format!("{} is read as a field, which no recent event has had; {}", quote(word), quoting_help(word))
}

fn quoting_help(word: &str) -> String {
    format!("for text write {}", quote(&format!("'{word}'")))
}
