//! An explanation for a terminal.

use super::account::{Account, Explanation, Tale, counted, grouped, stamp};
use super::steps::Outcome;
use crate::syntax::printable;

const BAR: u64 = 24;

/// Lines of text, of which the headings may be bold.
struct Page {
    text: String,
    colour: bool,
}

impl Page {
    fn line(&mut self, text: &str) {
        self.text.extend([printable(text.trim_end()).as_str(), "\n"]);
    }

    fn styled(&mut self, style: &str, text: &str) {
        match self.colour {
            true => self.text += &format!("\x1b[{style}m{}\x1b[0m\n", printable(text.trim_end())),
            false => self.line(text),
        }
    }

    fn heading(&mut self, text: &str) {
        self.styled("1", text);
    }

    fn counts<'a>(&mut self, heading: &str, rows: impl Iterator<Item = (u64, &'a String)> + Clone) {
        let Some(width) = rows.clone().map(|(count, _)| grouped(count).len()).max() else { return };
        self.line("");
        self.line(&format!("  {heading}"));
        rows.for_each(|(count, text)| self.line(&format!("    {:>width$}  {text}", grouped(count))));
    }
}

fn widest<'a>(texts: impl Iterator<Item = &'a String>) -> usize {
    texts.map(|text| text.chars().count()).max().unwrap_or(0)
}

impl Explanation {
    pub fn to_text(&self, colour: bool) -> String {
        let mut page = Page { text: String::new(), colour };
        let any_story = self.accounts.iter().any(|account| !account.tales.is_empty());
        for account in self.accounts.iter().filter(|account| !any_story || !account.tales.is_empty() || !self.for_key) {
            if !page.text.is_empty() {
                page.line("");
            }
            match (self.for_key, account.tales.first(), &account.unseen) {
                (true, Some(tale), _) => story(account, tale, &mut page),
                (_, _, Some(unseen)) => {
                    page.heading(&format!("{} ({}): {unseen}", account.name, account.place));
                    page.counts("What stood in the way", account.obstacles.iter().map(|(count, text)| (*count, text)));
                }
                _ => funnel(account, &mut page),
            }
        }
        if !self.warnings.is_empty() {
            page.line("");
        }
        self.warnings.iter().for_each(|warning| page.styled("33", &format!("warning: {warning}")));
        page.text
    }
}

impl Account {
    pub fn totals(&self) -> String {
        let detections =
            if self.detections == 0 { "no detection".into() } else { counted(self.detections, "detection") };
        format!("{}, {}, {detections}", counted(self.events, "event"), counted(self.attempts, "attempt"))
    }
}

fn funnel(account: &Account, page: &mut Page) {
    page.heading(&format!("{} ({}): {}", account.name, account.place, account.totals()));
    account.source.iter().for_each(|line| page.line(&format!("  {line}")));
    page.line("");
    let width = widest(account.steps.iter().map(|row| &row.text)).max(4);
    page.line(&format!("  {:width$}  {:>10}  {:>10}", "Step", "Events", "Attempts"));
    for row in &account.steps {
        let bar = "█".repeat((row.attempts * BAR).div_ceil(account.attempts.max(1)) as usize);
        let remark = if row.events == Some(0) { "the rule saw no event of this type" } else { &bar };
        let events = row.events.map(grouped).unwrap_or_default();
        page.line(&format!("  {:width$}  {events:>10}  {:>10}  {remark}", row.text, grouped(row.attempts)));
    }
    page.counts("How the attempts ended", account.outcomes.iter().map(|(count, _, text)| (*count, text)));
    page.counts("What stood in the way", account.obstacles.iter().map(|(count, text)| (*count, text)));
    if !account.near_misses.is_empty() {
        page.line("");
        page.line("  Closest without a detection");
    }
    let width = widest(account.near_misses.iter().map(|(key, _)| key));
    for (key, how) in &account.near_misses {
        page.line(&format!("    {}", format!("{key:width$}  {how}").trim_start()));
    }
}

fn story(account: &Account, tale: &Tale, page: &mut Page) {
    let whose = if tale.key.is_empty() { String::new() } else { format!(" for {}", tale.key) };
    page.heading(&format!("{} ({}){whose}", account.name, account.place));
    account.source.iter().for_each(|line| page.line(&format!("  {line}")));
    page.line("");
    let stamps: Vec<String> = tale.lines.iter().map(|line| line.time.map(stamp).unwrap_or_default()).collect();
    let (places, kinds) = (tale.lines.iter().map(|line| &line.place), tale.lines.iter().map(|line| &line.kind));
    let (time_width, place_width, kind_width) = (widest(stamps.iter()), widest(places), widest(kinds));
    for (line, time) in tale.lines.iter().zip(&stamps) {
        let text =
            format!("  {time:time_width$}  {:place_width$}  {:kind_width$}  {}", line.place, line.kind, line.text);
        if line.detects { page.styled("32", &text) } else { page.line(&text) }
    }
    page.line("");
    page.heading(&format!("  {}.", account.totals()));
    let ended = account.outcomes.iter().filter(|(_, outcome, _)| *outcome != Outcome::Detected);
    ended.for_each(|(count, _, text)| page.line(&format!("  {}: {text}", counted(*count, "attempt"))));
    account.near_misses.iter().for_each(|(_, how)| page.line(&format!("  Closest: {how}")));
    if let Some((count, text)) = account.keyless.map(|index| &account.obstacles[index]) {
        page.line(&format!("  {} {text}", grouped(*count)));
    }
}
