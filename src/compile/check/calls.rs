//! Calls of functions and aggregates.

use std::sync::Arc;

use super::Checker;
use super::expression::{Place, Setting};
use super::labels::Labels;
use crate::compile::expr::{Aggregate, Expr, ExprKind, Function, Networks, Subject};
use crate::syntax::tree;
use crate::syntax::{Diagnostic, Span, did_you_mean, quote};

/// Other languages' names, and what to write for them.
const FOREIGN: &[(&[&str], &str)] = &[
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
    (&["now"], "time"),
    (&["not"], "not (…)"),
];

impl<'s> Checker<'s> {
    pub(super) fn call(
        &mut self,
        callee: &tree::Path<'s>,
        arguments: &[tree::Expr<'s>],
        span: Span,
        setting: Setting<'_, 's>,
    ) -> Option<ExprKind> {
        let name = callee.dotted();
        if let Some(&(name, aggregate)) = Aggregate::NAMED.iter().find(|(known, _)| *known == name) {
            return self.aggregate(name, aggregate, arguments, span, setting);
        }
        let Some((function, counts)) = Function::named(&name, &self.zone) else {
            self.refuse_unknown(callee);
            return None;
        };
        if !counts.contains(&arguments.len()) {
            self.refuse_count(&name, arguments.len(), span);
            return None;
        }
        match (function, arguments) {
            (Function::Cidr, [address, networks]) => self.cidr(address, networks, setting),
            (function, _) => Some(ExprKind::Call(function, self.operands(arguments, setting)?)),
        }
    }

    fn refuse_count(&mut self, name: &str, given: usize, span: Span) {
        let plural = if given == 1 { "" } else { "s" };
        let help = format!("write `{}`", usage(name).unwrap_or(name));
        self.refuse(span, format!("`{name}` does not take {given} argument{plural}"), help);
    }

    fn refuse_unknown(&mut self, callee: &tree::Path<'s>) {
        let name = callee.names().next_back().unwrap_or_default();
        let functions = Function::USAGES.iter().filter_map(|usage| usage.split('(').next());
        let known: Vec<&str> = functions.chain(Aggregate::NAMED.iter().map(|&(name, _)| name)).collect();
        let foreign = FOREIGN.iter().find(|(names, _)| names.iter().any(|foreign| foreign.eq_ignore_ascii_case(name)));
        let help = (foreign.map(|&(_, written)| written).or_else(|| usage(name)))
            .map(|written| format!("write `{written}`"))
            .or_else(|| did_you_mean(name, known.iter().copied()))
            .unwrap_or_else(|| format!("the functions are {}", known.join(", ")));
        self.refuse(callee.span, format!("there is no function called {}", quote(&callee.dotted())), help);
    }

    fn cidr(&mut self, address: &tree::Expr<'s>, list: &tree::Expr<'s>, setting: Setting<'_, 's>) -> Option<ExprKind> {
        let (address, name) = (self.operand(address, setting), self.constant_name(list));
        if let Some(networks) = name.and_then(|name| self.constants.networks.get(name)) {
            return Some(ExprKind::InNetworks(Box::new(address?), networks.clone()));
        }
        let list = self.operand(list, setting)?;
        match list.constant().map(Networks::new) {
            None => Some(ExprKind::Call(Function::Cidr, vec![address?, list])),
            Some(Ok(networks)) => {
                let networks = Arc::new(networks);
                self.constants.networks.extend(name.map(|name| (name, networks.clone())));
                Some(ExprKind::InNetworks(Box::new(address?), networks))
            }
            Some(Err(item)) => {
                let help = "write an address and a prefix length, as in \"10.0.0.0/8\" or \"fc00::/7\"";
                self.refuse(list.span, format!("{} is not a network", quote(&item)), help);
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
        setting: Setting<'_, 's>,
    ) -> Option<ExprKind> {
        let (message, help) = match (setting.place, arguments) {
            (Place::Constant | Place::Event, _) => {
                (format!("`{name}` means nothing outside a rule"), "it summarises the events that carry a label".into())
            }
            _ if setting.in_aggregate => (
                "one aggregate is inside another".into(),
                "emit the inner one from a `private rule`, and summarise that rule's detections".into(),
            ),
            (Place::Rule(labels), [only]) => return self.summary(name, aggregate, only, labels, setting),
            _ => (
                format!("`{name}` takes one argument"),
                format!("it summarises the events that carry a label, as in `{name}(a.price)`"),
            ),
        };
        self.refuse(span, message, help);
        None
    }

    fn summary(
        &mut self,
        name: &str,
        aggregate: Aggregate,
        argument: &tree::Expr<'s>,
        labels: &Labels<'s>,
        setting: Setting<'_, 's>,
    ) -> Option<ExprKind> {
        if let (Aggregate::Count, tree::ExprKind::Path(path)) = (aggregate, &argument.kind)
            && let Some(label) = labels.id(path.head).filter(|_| path.rest.is_empty())
        {
            let fault = labels.fault_in_reading(label, path.span);
            return fault.map(|fault| self.diagnostics.push(fault)).is_none().then_some(ExprKind::Count(label));
        }
        let operand = self.operand(argument, Setting { in_aggregate: true, ..setting })?;
        let label_read = |expr: &Expr| match expr.kind {
            ExprKind::Read(Subject::Label(label), _) => Some((label, expr.span)),
            _ => None,
        };
        let reads: Vec<_> = operand.descendants().filter_map(label_read).collect();
        let Some(&(label, first)) = reads.first() else {
            self.refuse(argument.span, format!("`{name}` reads no label"), label_help(name, argument, labels));
            return None;
        };
        if let Some(&(_, second)) = reads.iter().find(|&&(other, _)| other != label) {
            let refusal = Diagnostic::error(format!("`{name}` reads two labels"), second).also(first, "the other");
            self.diagnostics.push(refusal.help("summarise each label by itself, or give the events one label"));
            return None;
        }
        let aggregate = if operand.is_condition() { aggregate.of_condition() } else { aggregate };
        Some(ExprKind::Aggregate(aggregate, label, Box::new(operand)))
    }
}

fn usage(name: &str) -> Option<&'static str> {
    Function::USAGES.iter().copied().find(|usage| usage.split('(').next() == Some(name))
}

fn label_help(aggregate: &str, argument: &tree::Expr<'_>, labels: &Labels<'_>) -> String {
    let head = if let tree::ExprKind::Path(path) = &argument.kind { path.head } else { "" };
    let example = |label: &str| match aggregate {
        "count" => quote(&format!("count({label})")),
        _ => quote(&format!("{aggregate}({label}.price)")),
    };
    match labels.names.first() {
        _ if labels.id(head).is_some() => format!("name a field of those events, as in {}", example(head)),
        Some(label) => did_you_mean(head, labels.names.iter().copied())
            .unwrap_or_else(|| format!("say whose events to summarise, as in {}", example(label))),
        None => format!("label the events, as in `a: Order+`, and write {}", example("a")),
    }
}
