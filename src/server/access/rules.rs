//! Which rules and patterns a token that is limited to some types may have.

use crate::broker::{Class, Globs, Viewer};
use crate::compile::Program;
use crate::compile::rule::Select;
use crate::server::error::{Error, Result};
use crate::syntax::tree::ItemKind;
use crate::syntax::{Diagnostics, Sources, lex, parse_file, quote};

/// A subscriber's pattern may read only the permitted types.
pub fn check_pattern(program: &Program, permitted: &Globs) -> Result<()> {
    match first_forbidden(program, permitted, types_read(program)) {
        Some(what) => Err(Error::forbidden(format!("the pattern reads {what}, which the token may not"))),
        None => Ok(()),
    }
}

/// Checks that an admin for these types may see and replace the running rules. The refusal tells nothing about them.
pub fn check_running_rules(program: &Program, permitted: &Globs) -> Result<()> {
    match beyond_admin(program, permitted) {
        Some(_) => Err(Error::forbidden("the running rules concern types for which the token is no admin")),
        None => Ok(()),
    }
}

/// Checks that an admin for these types may put `new` in the place of `running`.
pub fn check_new_rules(new: &Program, running: &Program, permitted: &Globs) -> Result<()> {
    if let Some(what) = beyond_admin(new, permitted) {
        return Err(Error::forbidden(format!("the rules concern {what}, for which the token is no admin")));
    }
    let is_read_now = |path: &str| running.table_files().any(|(_, file)| file.path == path);
    if let Some((_, file)) = new.table_files().find(|(_, file)| !permitted.is_all() && !is_read_now(&file.path)) {
        let cause =
            format!("only an admin for every type may have a table read another file, such as {}", quote(&file.path));
        return Err(Error::forbidden(cause));
    }
    if !permitted.is_all() && input_block(&new.sources) != input_block(&running.sources) {
        return Err(Error::forbidden(
            "the `input` block says how everyone's events are read, so only an admin for every type may add, \
             change or remove it; send it as `GET /v1/rules` shows it",
        ));
    }
    Ok(())
}

/// Names something in the rules that an admin for these types may not touch.
fn beyond_admin(program: &Program, permitted: &Globs) -> Option<String> {
    if permitted.is_all() {
        return None;
    }
    // Rules see the broker's own events whole, so they could emit parts that are hidden from the token.
    let viewer = Viewer { types: permitted.clone(), token: Some("".into()) };
    if let Some(name) = types_read(program).find(|name| viewer.may_alter(name, &Class::Report)) {
        return Some(format!("everyone's {}", quote(name)));
    }
    let made = program.rules.iter().map(|rule| rule.name.as_str());
    first_forbidden(program, permitted, types_read(program).chain(made))
}

fn types_read(program: &Program) -> impl Iterator<Item = &str> {
    program.rules.iter().flat_map(|rule| rule.types_read(&program.schema))
}

/// Names the first of `types` that is not permitted, unless the program reads events of every type.
fn first_forbidden<'n>(
    program: &Program,
    permitted: &Globs,
    mut types: impl Iterator<Item = &'n str>,
) -> Option<String> {
    if permitted.is_all() {
        return None;
    }
    let reads_every_type = !program.declarations.is_empty()
        || program.rules.iter().any(|rule| rule.select == Select::Strict)
        || program.rules.iter().flat_map(|rule| &rule.atoms).any(|atom| atom.kind.is_none());
    if reads_every_type {
        return Some("events of every type".into());
    }
    types.find(|name| !permitted.permit(name)).map(|name| format!("the type {}", quote(name)))
}

/// The tokens of the `input` block. Its settings would not do for a comparison, since flags can override them.
pub fn input_block(sources: &Sources) -> Vec<&str> {
    let mut words = Vec::new();
    for (file, (_, text)) in (0..).zip(sources.files()) {
        parse_file(file, text, &mut Diagnostics::default(), &mut |item| {
            if matches!(item.kind, ItemKind::Input(_)) {
                let block = sources.snippet(item.span);
                words.extend(lex(block).into_iter().map(|(start, _, end)| &block[start as usize..end as usize]));
            }
        });
    }
    words
}
