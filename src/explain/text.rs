//! An explanation for a terminal.

use super::format::{counted, timestamp, with_commas};
use super::report::{Explanation, RuleReport, StoryReport};
use super::steps::Outcome;
use crate::syntax::printable;

/// The width of the bar for a step that every attempt reached.
const FULL_BAR: u64 = 24;

/// Codes of ANSI styles.
const BOLD: &str = "1";
const GREEN: &str = "32";
const YELLOW: &str = "33";

impl Explanation {
    pub fn to_text(&self, colour: bool) -> String {
        let mut page = Page { text: String::new(), colour };
        // If some rule saw the key that was asked for, the rules that did not are left out.
        let only_stories = self.for_key && self.rules.iter().any(|rule| !rule.stories.is_empty());
        for rule in &self.rules {
            if only_stories && rule.stories.is_empty() {
                continue;
            }
            if !page.text.is_empty() {
                page.line("");
            }
            if only_stories {
                page.story(rule, &rule.stories[0]);
            } else if let Some(why) = &rule.why_no_story {
                page.styled(BOLD, &format!("{} ({}): {why}", rule.name, rule.location));
                page.obstacles(rule);
            } else {
                page.funnel(rule);
            }
        }
        if !self.warnings.is_empty() {
            page.line("");
        }
        for warning in &self.warnings {
            page.styled(YELLOW, &format!("warning: {warning}"));
        }
        page.text
    }
}

struct Page {
    text: String,
    colour: bool,
}

impl Page {
    fn line(&mut self, text: &str) {
        self.text += &printable(text.trim_end());
        self.text.push('\n');
    }

    fn styled(&mut self, style: &str, text: &str) {
        if self.colour {
            self.text += &format!("\x1b[{style}m{}\x1b[0m\n", printable(text.trim_end()));
        } else {
            self.line(text);
        }
    }

    fn source(&mut self, rule: &RuleReport) {
        for line in &rule.source {
            self.line(&format!("  {line}"));
        }
        self.line("");
    }

    /// Writes nothing if there are no rows.
    fn counted_list<'a>(&mut self, heading: &str, rows: impl Iterator<Item = (u64, &'a String)> + Clone) {
        let Some(width) = rows.clone().map(|(count, _)| with_commas(count).len()).max() else { return };
        self.line("");
        self.line(&format!("  {heading}"));
        for (count, text) in rows {
            self.line(&format!("    {:>width$}  {text}", with_commas(count)));
        }
    }

    fn obstacles(&mut self, rule: &RuleReport) {
        self.counted_list("What stood in the way", rule.obstacles.iter().map(|row| (row.events, &row.text)));
    }

    fn funnel(&mut self, rule: &RuleReport) {
        self.styled(BOLD, &format!("{} ({}): {}", rule.name, rule.location, rule.totals()));
        self.source(rule);
        let width = widest(rule.steps.iter().map(|row| &row.text)).max("Step".len());
        self.line(&format!("  {:width$}  {:>10}  {:>10}", "Step", "Events", "Attempts"));
        for row in &rule.steps {
            let bar = "█".repeat((row.attempts * FULL_BAR).div_ceil(rule.attempts.max(1)) as usize);
            let remark = if row.events == Some(0) { "the rule saw no event of this type" } else { &bar };
            let events = row.events.map(with_commas).unwrap_or_default();
            self.line(&format!("  {:width$}  {events:>10}  {:>10}  {remark}", row.text, with_commas(row.attempts)));
        }
        self.counted_list("How the attempts ended", rule.outcomes.iter().map(|row| (row.attempts, &row.text)));
        self.obstacles(rule);
        if !rule.near_misses.is_empty() {
            self.line("");
            self.line("  Closest without a detection");
        }
        let width = widest(rule.near_misses.iter().map(|row| &row.key));
        for row in &rule.near_misses {
            let text = format!("{:width$}  {}", row.key, row.text);
            self.line(&format!("    {}", text.trim_start()));
        }
    }

    fn story(&mut self, rule: &RuleReport, story: &StoryReport) {
        let whose = if story.key.is_empty() { String::new() } else { format!(" for {}", story.key) };
        self.styled(BOLD, &format!("{} ({}){whose}", rule.name, rule.location));
        self.source(rule);
        let times: Vec<String> = story.lines.iter().map(|line| line.time.map(timestamp).unwrap_or_default()).collect();
        let time_width = widest(times.iter());
        let location_width = widest(story.lines.iter().map(|line| &line.location));
        let kind_width = widest(story.lines.iter().map(|line| &line.kind));
        for (line, time) in story.lines.iter().zip(&times) {
            let text = format!(
                "  {time:time_width$}  {:location_width$}  {:kind_width$}  {}",
                line.location, line.kind, line.text
            );
            if line.detects {
                self.styled(GREEN, &text);
            } else {
                self.line(&text);
            }
        }
        self.line("");
        self.styled(BOLD, &format!("  {}.", rule.totals()));
        for row in rule.outcomes.iter().filter(|row| row.outcome != Outcome::Detected) {
            self.line(&format!("  {}: {}", counted(row.attempts, "attempt"), row.text));
        }
        for row in &rule.near_misses {
            self.line(&format!("  Closest: {}", row.text));
        }
        if let Some(row) = rule.obstacles.iter().find(|row| row.is_keyless) {
            self.line(&format!("  {} {}", with_commas(row.events), row.text));
        }
    }
}

fn widest<'a>(texts: impl Iterator<Item = &'a String>) -> usize {
    texts.map(|text| text.chars().count()).max().unwrap_or(0)
}
