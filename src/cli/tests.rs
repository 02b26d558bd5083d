use clap::{Command, CommandFactory, Parser};

use super::Cli;
use crate::Rules;

/// The command and all those below it, each with the words that call it.
fn family(command: &Command, parent: &[String]) -> Vec<(Vec<String>, Command)> {
    let words = [parent, &[command.get_name().into()]].concat();
    let below = command.get_subcommands().flat_map(|child| family(child, &words)).collect();
    [vec![(words, command.clone())], below].concat()
}

/// The arguments of each `cantab` in a line for the shell.
fn calls(line: &str) -> Vec<Vec<String>> {
    let words = shlex::split(line).expect("the quotes match");
    words.split(|word| word == "|" || word == ">").filter(|call| call[0] == "cantab").map(<[_]>::to_vec).collect()
}

#[test]
fn every_command_has_an_example_that_parses() {
    for (words, command) in family(&Cli::command(), &[]) {
        let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        let lines = help.lines().skip_while(|line| !line.starts_with("Example")).skip(1);
        let calls: Vec<_> = lines.take_while(|line| !line.is_empty()).flat_map(calls).collect();
        assert!(calls.iter().any(|call| call.starts_with(&words)), "`{}` has no example", words.join(" "));
        for call in calls {
            Cli::try_parse_from(&call).unwrap_or_else(|error| panic!("{call:?}: {error}"));
            for inline in call.windows(2).filter(|pair| pair[0] == "-e") {
                Rules::compile(&inline[1]).unwrap();
            }
        }
    }
}

#[test]
fn every_argument_is_described() {
    for (words, command) in family(&Cli::command(), &[]) {
        for argument in command.get_arguments() {
            assert!(argument.get_help().is_some(), "`{}` says nothing of {}", words.join(" "), argument.get_id());
        }
    }
}
