//! `cantab graph`.

use std::io::{self, Write};
use std::path::PathBuf;

use clap::{Args, ValueEnum};

use super::failure::{Exit, Failure};
use super::rules;
use crate::compile::RuleId;
use crate::compile::settings::InputSettings;
use crate::graph;

#[derive(Args)]
#[command(after_help = "Example:\n  cantab graph ssh.cep --rule BreakIn > break-in.svg")]
pub struct Arguments {
    /// A `.cep` file or a folder of them
    #[arg(value_name = "RULES", required_unless_present = "inline", conflicts_with = "inline")]
    path: Option<PathBuf>,
    /// The rules as text, in place of RULES
    #[arg(short = 'e', value_name = "TEXT")]
    inline: Vec<String>,
    /// Draw this rule's automaton [default: the cascade, or the automaton if there is just one rule]
    #[arg(long, short, value_name = "NAME")]
    rule: Option<String>,
    /// The language of the picture
    #[arg(long, short, value_enum, default_value = "svg")]
    output: Language,
}

#[derive(Clone, Copy, ValueEnum)]
enum Language {
    Svg,
    Dot,
    Mermaid,
}

pub fn graph(Arguments { path, inline, rule, output }: Arguments) -> Result<Exit, Failure> {
    let (sources, _) = rules::with_inputs(&inline, path.as_slice())?;
    let program = rules::compile(sources, &rules::options(InputSettings::default(), false)?)?;
    let diagram = match rule {
        Some(name) => graph::automaton(&program, rules::find(&program, &name)?),
        None if program.rules.len() == 1 => graph::automaton(&program, RuleId::FIRST),
        None => graph::cascade(&program),
    };
    let text = match output {
        Language::Svg => diagram.to_svg(),
        Language::Dot => diagram.to_dot(),
        Language::Mermaid => diagram.to_mermaid(),
    };
    io::stdout().write_all(text.as_bytes()).map_err(Failure::output)?;
    Ok(Exit::Done)
}
