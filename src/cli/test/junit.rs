//! Results in JUnit's XML, which CI servers read.

use super::Outcome;
use super::case::Verdict;
use crate::cli::terminal::safe;

pub fn report(outcomes: &[Outcome]) -> String {
    let mut out = format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites{}>\n", counts(outcomes));
    for suite in outcomes.chunk_by(|a, b| a.rules == b.rules) {
        out += &format!("  <testsuite name=\"{}\"{}>\n", escape(&suite[0].rules), counts(suite));
        for Outcome { rules, name, verdict, took } in suite {
            let rules = escape(rules);
            let name = escape(name);
            let seconds = took.as_secs_f64();
            out += &format!("    <testcase classname=\"{rules}\" name=\"{name}\" time=\"{seconds:.3}\"");
            let (element, message, details) = match verdict {
                Verdict::Passed | Verdict::Updated(_) => {
                    out += "/>\n";
                    continue;
                }
                Verdict::Differs { reason, diff } => ("failure", *reason, diff),
                Verdict::Broken(cause) => ("error", cause.lines().next().unwrap_or_default(), cause),
            };
            let message = escape(message);
            let details = details.lines().map(escape).collect::<Vec<_>>().join("\n");
            out += &format!(">\n      <{element} message=\"{message}\">{details}</{element}>\n    </testcase>\n");
        }
        out += "  </testsuite>\n";
    }
    out + "</testsuites>\n"
}

fn counts(outcomes: &[Outcome]) -> String {
    let failures = outcomes.iter().filter(|outcome| matches!(outcome.verdict, Verdict::Differs { .. })).count();
    let errors = outcomes.iter().filter(|outcome| matches!(outcome.verdict, Verdict::Broken(_))).count();
    format!(" tests=\"{}\" failures=\"{failures}\" errors=\"{errors}\"", outcomes.len())
}

fn escape(text: &str) -> String {
    let text = safe(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
