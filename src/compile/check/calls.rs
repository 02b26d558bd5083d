//! Calls of functions and aggregates.

use std::sync::Arc;

use super::checker::Checker;
use super::comparisons::of_any_value;
use super::expression::{Context, Place};
use super::labels::Labels;
use crate::compile::expr::{
    Aggregate, Attribute, BadArgument, Expr, ExprKind, Function, Networks, NotANetwork, Percent, Signature, Subject,
};
use crate::event::{Comparison, Path, Value};
use crate::syntax::tree;
use crate::syntax::{Diagnostic, Span, quote};

/// These two read the event itself, so they are kinds of expression and not functions.
const TEXTS: &str = "texts";
const INPUT_NAME: &str = "input_name";

/// Other languages' names, and what to write for them.
const FOREIGN_NAMES: &[(&[&str], &str)] = &[
    (&["length", "size", "strlen"], "len(x)"),
    (&["mean", "average"], "avg(a.x)"),
    (&["exists", "defined", "isnotnull"], "has(x)"),
    (&["isnull", "missing"], "not has(x)"),
    (&["coalesce", "ifnull", "nvl"], "x ?? y"),
    (&["tolower", "lowercase"], "lower(x)"),
    (&["toupper", "uppercase"], "upper(x)"),
    (&["str", "string", "tostring"], "text(x)"),
    (&["int", "float", "tonumber"], "number(x)"),
    (&["unique", "dc", "count_distinct"], "distinct(a.x)"),
    (&["cidrmatch"], "cidr(ip, \"10.0.0.0/8\")"),
    (&["match", "regex", "regexp"], "x matches '…'"),
    (&["stdev", "std", "stddev_samp"], "stddev(a.x)"),
    (&["quantile"], "percentile(a.x, 95)"),
    (&["substr", "slice"], "substring(text, start, length)"),
    (&["strip"], "trim(text)"),
    (&["iff", "iif", "case"], "if(condition, a, b)"),
    (&["log"], "ln(x)"),
    (&["power"], "pow(x, exponent)"),
    (&["now"], "time"),
    (&["not"], "not (…)"),
];

impl<'s> Checker<'s> {
    pub(super) fn call(
        &mut self,
        callee: &tree::Path<'s>,
        arguments: &[tree::Expr<'s>],
        span: Span,
        context: Context<'_, 's>,
    ) -> Option<ExprKind> {
        let name = callee.dotted();
        if let Some(&(name, aggregate, _)) = Aggregate::NAMED.iter().find(|(known, ..)| *known == name) {
            return self.aggregate(name, aggregate, arguments, span, context);
        }
        if name == TEXTS || name == INPUT_NAME {
            return self.read_of_event(&name, arguments, span);
        }
        let Some(function) = Function::named(&name, &self.times) else {
            self.unknown_function(callee);
            return None;
        };
        if !function.takes(arguments.len()) {
            self.wrong_argument_count(&function, arguments.len(), span);
            return None;
        }
        let is_comparison = function.is_comparison();
        let call = match (function.name(), arguments) {
            (Function::CIDR, [address, networks]) => self.cidr(function, address, networks, context)?,
            _ => self.prepared_call(function, arguments, context)?,
        };
        Some(if is_comparison { of_any_value(call, span) } else { call })
    }

    /// Compiles the arguments that are constant.
    fn prepared_call(
        &mut self,
        mut function: Function,
        arguments: &[tree::Expr<'s>],
        context: Context<'_, 's>,
    ) -> Option<ExprKind> {
        let arguments = self.operands(arguments, context)?;
        if function.needs_regex() {
            let Some(Value::Text(source)) = arguments[1].constant() else {
                let message = format!("`{}` needs a regular expression that is constant text", function.name());
                self.error(arguments[1].span, message, format!("write `{}`", function.usage()));
                return None;
            };
            function.set_regex(self.regex(source, arguments[1].span)?);
        }
        if let Err(BadArgument { index, message, help }) = function.prepare(&arguments) {
            self.error(arguments[index].span, message, help);
            return None;
        }
        if function.name() == Function::HAS && arguments[0].is_many() {
            return self.has_any_value(arguments);
        }
        self.warn_of_arguments(&function, &arguments);
        if let (true, Some(wanted)) = (function.is_comparison(), arguments.get(1).and_then(Expr::constant)) {
            self.warn_of_other_case(&arguments[0], wanted, arguments[1].span);
        }
        Some(ExprKind::Call(function, arguments))
    }

    /// `has(answers[*].ip)` is false if no answer has one.
    fn has_any_value(&self, arguments: Vec<Expr>) -> Option<ExprKind> {
        let span = arguments[0].span;
        let length = Expr { kind: ExprKind::Call(Function::named(Function::LEN, &self.times)?, arguments), span };
        let zero = Expr { kind: ExprKind::Constant(Value::Int(0)), span };
        Some(ExprKind::Compare(Comparison::Greater, Box::new(length), Box::new(zero), self.times.zone.clone()))
    }

    fn warn_of_arguments(&mut self, function: &Function, arguments: &[Expr]) {
        let name = function.name();
        if function.needs_text() && !function.is_comparison() && arguments[0].is_many() {
            let help = "test the values themselves, with `ilike`, `like` or `matches`";
            self.warning(arguments[0].span, format!("`{name}` of a list is missing"), help);
        }
        if name == Function::SUBNET
            && let Some(Value::Int(length @ 33..)) = arguments[1].constant()
        {
            let help = format!("the length for IPv6 comes second, as in `subnet(ip, 24, {length})`");
            self.warning(arguments[1].span, "an IPv4 address has only 32 bits", help);
        }
    }

    fn read_of_event(&mut self, name: &str, arguments: &[tree::Expr<'s>], span: Span) -> Option<ExprKind> {
        if !arguments.is_empty() {
            self.error(span, format!("`{name}` takes no arguments"), format!("write `{name}()`"));
            return None;
        }
        let path = if name == TEXTS { Path::default() } else { Path::of_input_name() };
        let read = ExprKind::Read(Subject::This, Attribute::Field(self.schema.add_field(&path)));
        Some(if name == TEXTS { ExprKind::Texts(Box::new(Expr { kind: read, span })) } else { read })
    }

    fn wrong_argument_count(&mut self, function: &Function, given: usize, span: Span) {
        let plural = if given == 1 { "" } else { "s" };
        let message = format!("`{}` does not take {given} argument{plural}", function.name());
        self.error(span, message, format!("write `{}`", function.usage()));
    }

    fn unknown_function(&mut self, callee: &tree::Path<'s>) {
        let name = callee.names().next_back().unwrap_or_default();
        let foreign =
            FOREIGN_NAMES.iter().find(|(names, _)| names.iter().any(|foreign| foreign.eq_ignore_ascii_case(name)));
        let error = Diagnostic::error(format!("there is no function called {}", quote(&callee.dotted())), callee.span);
        let error = if let Some((_, replacement)) = foreign {
            let error = error.help(format!("write `{replacement}`"));
            // With one argument, only the name differs.
            match replacement.strip_suffix("(x)").or(replacement.strip_suffix("(a.x)")) {
                Some(own_name) if callee.rest.is_empty() => error.fix(callee.span, own_name),
                _ => error,
            }
        } else if let Some(function) = Function::named(name, &self.times) {
            // It is called as a method: `x.lower()`.
            error.help(format!("write `{}`", function.usage()))
        } else {
            let known: Vec<&str> = known_functions().map(|function| function.name).collect();
            error.help(format!("the functions are {}", known.join(", "))).or_respell(name, known)
        };
        self.diagnostics.push(error);
    }

    /// Compiles the networks now if they are constant.
    fn cidr(
        &mut self,
        function: Function,
        address: &tree::Expr<'s>,
        list: &tree::Expr<'s>,
        context: Context<'_, 's>,
    ) -> Option<ExprKind> {
        let address = self.operand(address, context);
        if let Some(table) = self.table_of_keys(list) {
            return Some(ExprKind::InTableNetworks(Box::new(address?), table));
        }
        let name = self.constant_name(list);
        if let Some(networks) = name.and_then(|name| self.constants.networks.get(name)) {
            return Some(ExprKind::InNetworks(Box::new(address?), networks.clone()));
        }
        let list = self.operand(list, context)?;
        let Some(constant) = list.constant() else {
            return Some(ExprKind::Call(function, vec![address?, list]));
        };
        match Networks::new(constant) {
            Ok(networks) => {
                let networks = Arc::new(networks);
                if let Some(name) = name {
                    self.constants.networks.insert(name, networks.clone());
                }
                Some(ExprKind::InNetworks(Box::new(address?), networks))
            }
            Err(NotANetwork(item)) => {
                let help = "write an address and a prefix length, as in \"10.0.0.0/8\" or \"fc00::/7\"";
                self.error(list.span, format!("{} is not a network", quote(&item)), help);
                None
            }
        }
    }

    fn aggregate(
        &mut self,
        name: &str,
        aggregate: Aggregate,
        arguments: &[tree::Expr<'s>],
        span: Span,
        context: Context<'_, 's>,
    ) -> Option<ExprKind> {
        let Place::Rule(labels) = context.place else {
            let help = "it summarises the events that carry a label";
            let place =
                if let Place::Apart(_, part) = context.place { format!("in {part}") } else { "outside a rule".into() };
            self.error(span, format!("`{name}` means nothing {place}"), help);
            return None;
        };
        if context.in_aggregate {
            let help = "emit the inner one from a `private rule`, and summarise that rule's detections";
            self.error(span, "one aggregate is inside another", help);
            return None;
        }
        let (argument, aggregate) = match arguments {
            [argument, percent] if name == Aggregate::PERCENTILE => (argument, self.percentile(percent, context)?),
            _ if name == Aggregate::PERCENTILE => {
                self.error(span, "`percentile` takes two arguments", "write `percentile(a.latency, 95)`");
                return None;
            }
            [argument] => (argument, aggregate),
            _ => {
                let help = match name {
                    "min" => "for the lower of two values, write `least(a, b)`".into(),
                    "max" => "for the higher of two values, write `greatest(a, b)`".into(),
                    _ => format!("it summarises the events that carry a label, as in `{name}(a.price)`"),
                };
                self.error(span, format!("`{name}` takes one argument"), help);
                return None;
            }
        };
        if aggregate == Aggregate::Count
            && let tree::ExprKind::Path(path) = &argument.kind
            && path.rest.is_empty()
            && let Some(label) = labels.id(path.head)
        {
            if let Some(error) = labels.error_in_reading(label, path.span) {
                self.diagnostics.push(error);
                return None;
            }
            return Some(ExprKind::Count(label));
        }
        let operand = self.operand(argument, Context { in_aggregate: true, ..context })?;
        self.refuse_lookups(&operand, "an aggregate");
        let labels_read: Vec<_> = operand.reads().labels().collect();
        let Some(&(label, first)) = labels_read.first() else {
            self.diagnostics.push(no_label_error(name, argument, labels));
            return None;
        };
        if let Some(&(_, second)) = labels_read.iter().find(|&&(other, _)| other != label) {
            let error = Diagnostic::error(format!("`{name}` reads two labels"), second).also(first, "the other");
            self.diagnostics.push(error.help("summarise each label by itself, or give the events one label"));
            return None;
        }
        let aggregate = if operand.is_condition() { aggregate.of_condition() } else { aggregate };
        Some(ExprKind::Aggregate(aggregate, label, Box::new(operand)))
    }

    fn percentile(&mut self, percent: &tree::Expr<'s>, context: Context<'_, 's>) -> Option<Aggregate> {
        let number = self.operand(percent, context)?.constant().and_then(Value::number);
        let checked = number.and_then(|number| Percent::new(number.to_f64()));
        if number.is_some_and(|number| (0.5..1.0).contains(&number.to_f64())) {
            self.warning(percent.span, "this is less than one percent", "write 95 for the 95th percentile, not 0.95");
        }
        if checked.is_none() {
            self.error(percent.span, "a percent is a constant from 0 to 100", "write `percentile(a.latency, 95)`");
        }
        checked.map(Aggregate::Percentile)
    }
}

fn no_label_error(aggregate: &str, argument: &tree::Expr<'_>, labels: &Labels<'_>) -> Diagnostic {
    let error = Diagnostic::error(format!("`{aggregate}` reads no label"), argument.span);
    let head = if let tree::ExprKind::Path(path) = &argument.kind { path.head } else { "" };
    let example = |label: &str| match aggregate {
        "count" => quote(&format!("count({label})")),
        _ => quote(&format!("{aggregate}({label}.price)")),
    };
    if labels.id(head).is_some() {
        return error.help(format!("name a field of those events, as in {}", example(head)));
    }
    match labels.names.first() {
        Some(label) => error
            .help(format!("say whose events to summarise, as in {}", example(label)))
            .or_respell(head, labels.names.iter().copied()),
        None => error.help(format!("label the events, as in `a: Order+`, and write {}", example("a"))),
    }
}

/// Everything that a rule can call.
pub fn known_functions() -> impl Iterator<Item = Signature> {
    let of_event = [
        (TEXTS, "Every text in the event, at any depth. A test of it holds if it does for any of them."),
        (INPUT_NAME, "The file or address that the event came from, as it was given."),
    ];
    let of_event = of_event.map(|(name, summary)| Signature { name, usage: format!("{name}()"), summary });
    Function::signatures().chain(of_event).chain(Aggregate::signatures())
}
