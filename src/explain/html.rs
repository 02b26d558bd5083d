//! An explanation as HTML, with no script and nothing to fetch.

use std::fmt::{Result, Write};

use super::account::{Account, Explanation, Tale, grouped, stamp};
use super::timeline::class_of;
use crate::syntax::printable;

pub const STYLE: &str = include_str!("explain.css");
/// The width that a short story's time is stretched to, on a page of its own and on part of another.
const ON_A_PAGE: f64 = 820.0;
const IN_A_PANE: f64 = 540.0;

pub fn escaped(text: &str) -> String {
    let lines: Vec<String> = text.split('\n').map(printable).collect();
    lines.join("\n").replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

/// Escaped, with what stands between backticks set as code.
fn prose(text: &str) -> String {
    let text = escaped(text);
    if text.contains("``") || text.matches('`').count() % 2 == 1 {
        return text;
    }
    let parts = text.split('`').enumerate();
    parts.map(|(index, part)| if index % 2 == 1 { format!("<code>{part}</code>") } else { part.into() }).collect()
}

impl Explanation {
    pub fn to_html(&self) -> String {
        let mut page = String::new();
        self.write_page(&mut page).map(|()| page).unwrap_or_default()
    }

    /// The accounts alone, for a page that has [`STYLE`].
    pub fn to_bare_html(&self) -> String {
        let mut part = String::new();
        let written = self.accounts.iter().try_for_each(|it| write_account(it, self.for_key, IN_A_PANE, &mut part));
        written.map(|()| part).unwrap_or_default()
    }

    fn write_page(&self, out: &mut String) -> Result {
        write!(
            out,
            r#"<!doctype html><html lang="en"><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Cantab: why rules fired, or did not</title><style>{STYLE}</style><body>"#
        )?;
        self.warnings.iter().try_for_each(|warning| write!(out, r#"<p class="warning">{}</p>"#, prose(warning)))?;
        self.accounts.iter().try_for_each(|account| write_account(account, self.for_key, ON_A_PAGE, out))?;
        out.write_str("<footer>Times are in UTC.</footer></body></html>\n")
    }
}

fn write_account(account: &Account, for_key: bool, width: f64, out: &mut String) -> Result {
    write!(out, "<section><h1>{} <small>{}</small></h1>", escaped(&account.name), escaped(&account.place))?;
    if let Some(unseen) = &account.unseen {
        return write!(out, "<p>No story: {}.</p></section>", prose(unseen));
    }
    write!(out, r#"<p class="totals">{}</p><pre>{}</pre>"#, account.totals(), escaped(&account.source.join("\n")))?;
    out.write_str(r#"<div class="columns"><table><tr><th>Step<th class="count">Events<th class="count">Attempts<th>"#)?;
    for row in &account.steps {
        let (events, share) =
            (row.events.map(grouped).unwrap_or_default(), 100 * row.attempts / account.attempts.max(1));
        let class = if row.events == Some(0) { "count none" } else { "count" };
        write!(out, r#"<tr><td class="step">{}<td class="{class}">{events}"#, escaped(&row.text))?;
        write!(
            out,
            r#"<td class="count">{}<td class="share"><svg width="{share}%" aria-hidden="true"></svg>"#,
            grouped(row.attempts)
        )?;
    }
    out.write_str("</table>")?;
    let outcomes = account.outcomes.iter();
    let outcomes = outcomes.map(|(count, outcome, text)| {
        (grouped(*count), format!(r#"<i class="{}"></i>{}"#, class_of(*outcome), prose(text)))
    });
    write_list("How the attempts ended", "count", outcomes, out)?;
    out.write_str("</div>")?;
    write_list(
        "What stood in the way",
        "count",
        account.obstacles.iter().map(|(count, text)| (grouped(*count), prose(text))),
        out,
    )?;
    write_list(
        "Closest without a detection",
        "key",
        account.near_misses.iter().map(|(key, how)| (escaped(key), prose(how))),
        out,
    )?;
    account.tales.iter().try_for_each(|tale| write_tale(tale, for_key || account.tales.len() == 1, width, out))?;
    out.write_str("</section>\n")
}

/// The rows are HTML already.
fn write_list(
    heading: &str,
    class: &str,
    rows: impl ExactSizeIterator<Item = (String, String)>,
    out: &mut String,
) -> Result {
    if rows.len() == 0 {
        return Ok(());
    }
    write!(out, r#"<table><tr><th colspan="2">{heading}"#)?;
    for (first, second) in rows {
        write!(out, r#"<tr><td class="{class}">{first}<td>{second}"#)?;
    }
    out.write_str("</table>")
}

fn write_tale(tale: &Tale, open: bool, width: f64, out: &mut String) -> Result {
    let heading = if tale.key.is_empty() { "Timeline".into() } else { escaped(&tale.key) };
    write!(out, r#"<h2>{heading}</h2><div class="timeline" tabindex="0">"#)?;
    tale.timeline.write_svg(width, out)?;
    out.write_str(
        r#"</div><p class="legend"><span><i class="taken"></i>event taken</span><span><i class="passed"></i>not taken</span>
<span><i class="detected"></i>detected</span><span><i class="ended"></i>ended</span>
<span><i class="merged"></i>suppressed, or ended by a detection</span><span><i class="waiting"></i>waiting</span>
<span><i class="window"></i>window</span></p>"#,
    )?;
    write!(out, r#"<details{}><summary>Step by step</summary><table class="story">"#, if open { " open" } else { "" })?;
    for line in &tale.lines {
        write!(
            out,
            r#"<tr class="{}"><td>{}"#,
            if line.detects { "detects" } else { "" },
            line.time.map(stamp).unwrap_or_default()
        )?;
        write!(out, "<td>{}<td>{}<td>{}", escaped(&line.place), escaped(&line.kind), prose(&line.text))?;
    }
    out.write_str("</table></details>")
}
