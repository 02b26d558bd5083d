//! Works out the strftime formats that would read a time which is not read by default.

use super::month_names::english_month;
use super::strftime::Strftime;
use super::zone::Zone;

const LONGEST_TIME: usize = 64;

#[derive(Clone, Copy, PartialEq)]
enum DatePart {
    Day,
    Month,
    Year,
}

/// Each one reads `text`. There are several if the order of the date's parts is in doubt.
pub fn formats_that_read(text: &str) -> Vec<String> {
    use DatePart::*;
    let text = text.trim();
    // The user has to be able to paste it between single quotes.
    if text.len() > LONGEST_TIME || text.contains(|letter: char| letter.is_control() || "'%".contains(letter)) {
        return Vec::new();
    }
    let reads = |format: &String| Strftime::new(format).is_ok_and(|format| format.read(text, &Zone::new(None)).is_ok());
    let orders = [[Day, Month, Year], [Month, Day, Year], [Year, Month, Day]];
    orders.into_iter().filter_map(|order| format_in_order(text, order)).filter(reads).collect()
}

/// `None` unless the text has a whole date, followed by no more than a time of day.
fn format_in_order(text: &str, order: [DatePart; 3]) -> Option<String> {
    let kind_of = |byte: &u8| (byte.is_ascii_digit(), byte.is_ascii_alphabetic());
    let runs: Vec<&[u8]> = text.as_bytes().chunk_by(|one, next| kind_of(one) == kind_of(next)).collect();
    let is_half_of_day = |run: &[u8]| run.eq_ignore_ascii_case(b"am") || run.eq_ignore_ascii_case(b"pm");
    let hour = if runs.iter().any(|run| is_half_of_day(run)) { "%I" } else { "%H" };
    let (mut date, mut time) = (order.into_iter().peekable(), [hour, "%M", "%S", "%f"].into_iter());
    let mut format = String::new();
    for run in runs {
        if is_half_of_day(run) {
            format += "%p";
        } else if english_month(run).is_some() && date.next_if_eq(&DatePart::Month).is_some() {
            format += if run.len() > 3 { "%B" } else { "%b" };
        } else if !run[0].is_ascii_digit() {
            format += str::from_utf8(run).ok()?;
        } else if date.peek().is_some() {
            let (count, has_century) = match run.len() {
                1 | 2 => (1, false),
                4 if date.peek() == Some(&DatePart::Year) => (1, true),
                6 | 8 => (3, run.len() == 8),
                _ => return None,
            };
            for _ in 0..count {
                format += date_code(date.next()?, has_century);
            }
        } else {
            let is_packed = time.len() == 4 && matches!(run.len(), 4 | 6);
            for _ in 0..if is_packed { run.len() / 2 } else { 1 } {
                format += time.next()?;
            }
        }
    }
    date.peek().is_none().then_some(format)
}

fn date_code(part: DatePart, has_century: bool) -> &'static str {
    match part {
        DatePart::Day => "%d",
        DatePart::Month => "%m",
        DatePart::Year if has_century => "%Y",
        DatePart::Year => "%y",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_format_that_reads_a_time_is_given() {
        for (text, formats) in [
            ("03/04/25 1:00 PM", "%d/%m/%y %I:%M %p | %m/%d/%y %I:%M %p | %y/%m/%d %I:%M %p"),
            ("3.4.2025 10h00", "%d.%m.%Y %Hh%M | %m.%d.%Y %Hh%M"),
            ("25.03.99 10:00:05.250", "%d.%m.%y %H:%M:%S.%f"),
            ("03/25/25 10:00", "%m/%d/%y %H:%M"),
            ("20250304 1000", "%Y%m%d %H%M"),
            ("04-Mar-99", "%d-%b-%y"),
            ("2025年3月4日 10時00分", "%Y年%m月%d日 %H時%M分"),
            ("soon", ""),
            ("45/45/45", ""),
            ("3/4", ""),
            ("", ""),
        ] {
            assert_eq!(formats_that_read(text).join(" | "), formats, "{text}");
        }
    }
}
