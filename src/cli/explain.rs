//! `cantab explain`.

use std::collections::BTreeSet;
use std::io::{self, IsTerminal, Write};
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use clap::Args;

use super::failure::{Exit, Failure};
use super::flags::InputFlags;
use super::problems::Problems;
use super::tables::{self, TableFlags};
use super::{inputs, rules, terminal};
use crate::codec::DecodeOptions;
use crate::codec::Problem;
use crate::engine::{Engine, EngineOptions};
use crate::explain::{self, Explainer, Focus, InputAccount};
use crate::pipeline::{MatchStage, Output};
use crate::runner::{InputSpec, Progress, RunOutput};

#[derive(Args)]
#[command(
    override_usage = "cantab explain [OPTIONS] RULES [INPUT]...\n       cantab explain [OPTIONS] -e TEXT [INPUT]...",
    after_help = "Examples:\n  cantab explain ssh.cep auth.log\n  cantab explain ssh.cep auth.log --rule BreakIn --key 203.0.113.7"
)]
pub struct Arguments {
    /// A `.cep` file or a folder of them, and then the inputs [default: -]
    #[arg(value_name = "RULES INPUT")]
    paths: Vec<PathBuf>,
    /// The rules as text, in place of RULES
    #[arg(short = 'e', value_name = "TEXT")]
    inline: Vec<String>,
    /// Explain only this rule, and run only it and the rules that feed it
    #[arg(long, short, value_name = "NAME")]
    rule: Option<String>,
    /// Tell this key's story. Join the parts of a key with commas; a rule with no `by` has the key ''
    #[arg(long, short, allow_hyphen_values = true)]
    key: Option<String>,
    /// Also write one self-contained page, with timelines
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// The most lines of a story; the middle of a longer one is left out [default: 40, or 200 with --html]
    #[arg(long, value_name = "N")]
    lines: Option<NonZero<u16>>,
    /// The most attempts that one rule keeps; beyond it the oldest are dropped
    #[arg(long, value_name = "N", default_value = "5000000")]
    max_attempts: NonZero<usize>,
    #[command(flatten)]
    tables: TableFlags,
    #[command(flatten)]
    input: InputFlags,
}

struct Messages {
    problems: Problems,
    /// The same, for the page.
    account: InputAccount,
    /// When it started, if progress is shown.
    started: Option<Instant>,
}

impl Output for Messages {
    fn problem(&mut self, problem: &Problem) {
        self.problems.note(problem);
        self.account.add_problem(problem);
    }
}

impl RunOutput for MatchStage<Messages, Explainer> {
    type Error = Failure;

    fn between_batches(&mut self, progress: Progress) -> Result<(), Failure> {
        inputs::show_progress(progress, self.output.started);
        Ok(())
    }
}

pub fn explain(arguments: Arguments) -> Result<Exit, Failure> {
    let Arguments { input: flags, html, key, .. } = &arguments;
    let (sources, paths) = rules::with_inputs(&arguments.inline, &arguments.paths)?;
    if let Some(page) = html {
        rules::check_is_not_read("--html", page, paths, &sources)?;
    }
    let mut focus = if html.is_some() { Focus::for_page(key.clone()) } else { Focus::for_screen(key.clone()) };
    focus.story_length = arguments.lines.map_or(focus.story_length, |lines| lines.get().into());
    let mut options = rules::options(flags.records.settings(), false)?;
    options.optimisations = focus.optimisations(options.optimisations);
    let mut program = rules::compile(sources, &options)?;
    if let Some(name) = &arguments.rule {
        if program.rules[rules::find(&program, name)?].is_table() {
            let help = "explain a rule that looks it up, or see its rows with `cantab run --tables DIR`";
            return Err(Failure::usage(format!("`{name}` is a table, and has no attempts")).help(help));
        }
        if let Some(narrowed) = program.subprogram_for(&[rules::find(&program, name)?]) {
            program = Arc::new(narrowed);
        }
        focus.rule = Some(rules::find(&program, name)?);
    }

    let specs = inputs::parse_all(paths)?;
    if specs.iter().any(|spec| matches!(spec, InputSpec::Network(address) if address.option("group").is_some())) {
        let cause = "`explain` would move the group's offsets, and fence whoever reads with it";
        return Err(Failure::usage(cause).help("leave out `group=`, and bound the input with `from=` and `until=`"));
    }
    let plan = inputs::plan(&specs, Arc::clone(&program), flags, &DecodeOptions::default())?;
    let table_files =
        arguments.tables.files(tables::place_of_rules(&arguments.inline, &arguments.paths), plan.options.clone());
    let loaded = tables::load(&table_files, &program)?;
    let mut runner = inputs::open(specs, plan, flags, None)?;
    let names = runner.input_names();
    let messages = Messages {
        problems: Problems::new(names.clone(), None, runner.is_live())?,
        account: InputAccount::new(names.clone(), None),
        started: io::stderr().is_terminal().then(Instant::now),
    };
    let limits = EngineOptions { max_attempts: arguments.max_attempts.get(), max_rows: arguments.tables.max_rows() };
    let engine = Engine::new(Arc::clone(&program), limits);
    let mut stage = MatchStage::observed(engine, Explainer::new(program, focus), messages);
    loaded.iter().for_each(|table| stage.set_rows(&table.rows));
    let finished = runner.run(&mut stage);
    terminal::end_progress();
    let finished = finished?;

    let Messages { problems, mut account, .. } = stage.output;
    let mut explanation = explain::explain(stage.observer, &mut stage.engine, &short_names(&names));
    explanation.warnings.extend(finished.mismatches.iter().map(|it| account.describe(it.origin, &it.cause, &it.help)));
    let tallies = stage.engine.tallies();
    let mut has_dropped = explanation.has_dropped();
    for (_, table) in stage.engine.program().tables().filter(|(id, _)| tallies[*id].dropped > 0) {
        explanation.warnings.push(format!("`{}` dropped rows at its limit; raise --max-rows", table.name));
        has_dropped = true;
    }
    let text = explanation.to_text(terminal::has_colour(&io::stdout()));
    let failure = finished.error.map(inputs::failure_after_start);
    if let Some(page) = html {
        // The terminal has had these on standard error.
        let failure =
            failure.iter().map(|failure| account.describe(None, &failure.cause, &failure.help.as_str().into()));
        let of_input = [Vec::from_iter(failure), account.take_lines()].concat();
        explanation.warnings.splice(..0, of_input);
        std::fs::write(page, explanation.to_html())
            .map_err(|error| Failure::io(format!("write {}", page.display()), &error))?;
    }
    io::stdout().write_all(text.as_bytes()).map_err(Failure::output)?;
    problems.conclude();
    let incomplete = problems.unparsed + problems.late > 0 || has_dropped;
    match failure {
        Some(failure) => Err(failure),
        None if incomplete => Ok(Exit::Incomplete),
        None => Ok(Exit::Done),
    }
}

/// Without their folders, unless those are what tells them apart.
fn short_names(names: &[String]) -> Vec<String> {
    let last_part = |name: &String| Some(Path::new(name).file_name()?.to_str()?.to_owned());
    let short: Vec<String> = names.iter().map(|name| last_part(name).unwrap_or_else(|| name.clone())).collect();
    if short.iter().collect::<BTreeSet<_>>().len() == names.len() { short } else { names.to_vec() }
}
