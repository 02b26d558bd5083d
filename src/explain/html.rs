//! An explanation as HTML, with no script and nothing to fetch.

use std::fmt::{Result, Write};

use super::format::{escaped, timestamp, with_commas};
use super::report::{Explanation, RuleReport, StoryReport};
use super::timeline::css_class;

pub const STYLE: &str = include_str!("explain.css");
/// The width that a short story's timeline is stretched to, on a page of its own and on part of another.
const WIDTH_ON_A_PAGE: f64 = 820.0;
const WIDTH_IN_A_PANE: f64 = 540.0;

impl Explanation {
    pub fn to_html(&self) -> String {
        let mut page = String::new();
        self.write_page(&mut page).expect("a string takes any text");
        page
    }

    /// The warnings and the rules' reports alone, for a page that has [`STYLE`].
    pub fn to_bare_html(&self) -> String {
        let mut part = String::new();
        self.write_rules(WIDTH_IN_A_PANE, &mut part).expect("a string takes any text");
        part
    }

    fn write_page(&self, out: &mut String) -> Result {
        write!(
            out,
            r#"<!doctype html><html lang="en"><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Cantab: why rules fired, or did not</title><style>{STYLE}</style><body>"#
        )?;
        self.write_rules(WIDTH_ON_A_PAGE, out)?;
        out.write_str("<footer>Times are in UTC.</footer></body></html>\n")
    }

    fn write_rules(&self, width: f64, out: &mut String) -> Result {
        for warning in &self.warnings {
            write!(out, r#"<p class="warning">{}</p>"#, prose(warning))?;
        }
        for rule in &self.rules {
            write_rule(rule, self.for_key, width, out)?;
        }
        Ok(())
    }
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

fn write_rule(rule: &RuleReport, for_key: bool, width: f64, out: &mut String) -> Result {
    write!(out, "<section><h1>{} <small>{}</small></h1>", escaped(&rule.name), escaped(&rule.location))?;
    if let Some(why) = &rule.why_no_story {
        write!(out, "<p>No story: {}.</p>", prose(why))?;
        write_obstacles(rule, out)?;
        return out.write_str("</section>");
    }
    write!(out, r#"<p class="totals">{}</p><pre>{}</pre>"#, rule.totals(), escaped(&rule.source.join("\n")))?;

    out.write_str(r#"<div class="columns">"#)?;
    write_steps(rule, for_key, out)?;
    let outcomes = rule.outcomes.iter().map(|row| {
        let text = format!(r#"<i class="{}"></i>{}"#, css_class(row.outcome), prose(&row.text));
        (with_commas(row.attempts), text)
    });
    write_list("How the attempts ended", "count", outcomes, out)?;
    out.write_str("</div>")?;

    write_obstacles(rule, out)?;
    let near_misses = rule.near_misses.iter().map(|row| (escaped(&row.key), prose(&row.text)));
    write_list("Closest without a detection", "key", near_misses, out)?;
    for story in &rule.stories {
        write_story(story, for_key || rule.stories.len() == 1, width, out)?;
    }
    out.write_str("</section>\n")
}

fn write_obstacles(rule: &RuleReport, out: &mut String) -> Result {
    let obstacles = rule.obstacles.iter().map(|row| (with_commas(row.events), prose(&row.text)));
    write_list("What stood in the way", "count", obstacles, out)
}

fn write_steps(rule: &RuleReport, for_key: bool, out: &mut String) -> Result {
    let none = if for_key { "none had this key" } else { "the rule saw no event of this type" };
    out.write_str(r#"<table><tr><th>Step<th class="count">Events<th class="count">Attempts<th>"#)?;
    for row in &rule.steps {
        let events = row.events.map(with_commas).unwrap_or_default();
        let class = if row.events == Some(0) { "count none" } else { "count" };
        let percent = 100 * row.attempts / rule.attempts.max(1);
        write!(out, r#"<tr><td class="step">{}<td class="{class}">{events}"#, escaped(&row.text))?;
        write!(out, r#"<td class="count">{}"#, with_commas(row.attempts))?;
        if row.events == Some(0) {
            write!(out, r#"<td class="none">{none}"#)?;
        } else {
            write!(out, r#"<td class="share"><svg width="{percent}%" aria-hidden="true"></svg>"#)?;
        }
    }
    out.write_str("</table>")
}

/// A table of two columns, unless there are no rows. The cells are HTML already, and `class` is that of the first.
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

fn write_story(story: &StoryReport, is_open: bool, width: f64, out: &mut String) -> Result {
    let heading = if story.key.is_empty() { "Timeline".into() } else { escaped(&story.key) };
    write!(out, r#"<h2>{heading}</h2><div class="timeline" tabindex="0">"#)?;
    story.timeline.write_svg(width, out)?;
    out.write_str(
        r#"</div><p class="legend"><span><i class="taken"></i>event taken</span><span><i class="passed"></i>not taken</span>
<span><i class="detected"></i>detected</span><span><i class="ended"></i>ended</span>
<span><i class="merged"></i>suppressed, or ended by a detection</span><span><i class="waiting"></i>waiting</span>
<span><i class="window"></i>window</span></p>"#,
    )?;
    let open = if is_open { " open" } else { "" };
    write!(out, r#"<details{open}><summary>Step by step</summary><table class="story">"#)?;
    for line in &story.lines {
        let class = match (line.detects, line.is_chosen) {
            (true, true) => "detects chosen",
            (true, false) => "detects",
            (false, _) => "",
        };
        write!(out, r#"<tr class="{class}"><td>{}"#, line.time.map(timestamp).unwrap_or_default())?;
        write!(out, "<td>{}<td>{}<td>{}", escaped(&line.location), escaped(&line.kind), prose(&line.text))?;
    }
    out.write_str("</table></details>")
}
