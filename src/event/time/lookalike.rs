//! Numbers that read as counts from 1970, and that their writers most likely meant in another way.

use super::{Stamp, fixed_form};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lookalike {
    /// `20250314` or `202503141030`.
    Date(Stamp),
    /// A spreadsheet's count of days, for the years 2000 to 2050.
    SpreadsheetDay,
    /// Windows' count of 100 nanoseconds from 1601, for the years 1997 to 2060.
    WindowsFileTime,
}

impl Lookalike {
    /// A fast test for the sizes of today's counts, none of which is a lookalike.
    #[inline(always)]
    pub fn is_ruled_out(count: i64) -> bool {
        const LEAST_MILLISECONDS: i64 = 1_000_000_000_000;
        matches!(
            count,
            1_000_000_000..100_000_000_000 | LEAST_MILLISECONDS..100_000_000_000_000_000 | 1_000_000_000_000_000_000..
        )
    }

    pub fn of(count: &str) -> Option<Lookalike> {
        let whole = &count[..count.bytes().take_while(u8::is_ascii_digit).count()];
        if !matches!(whole.len(), 5 | 8 | 12 | 18) {
            return None;
        }
        let date_with = |rest_of_clock: &str| {
            let stamp = fixed_form::read_compact(format!("{count}{rest_of_clock}").as_bytes())?;
            stamp.local_seconds(stamp.year?).ok().map(|_| Lookalike::Date(stamp))
        };
        match whole.parse::<u64>().ok()? {
            36_526..=55_000 => Some(Lookalike::SpreadsheetDay),
            19_000_101..=20_991_231 => date_with("000000"),
            190_001_010_000..=209_912_312_359 => date_with("00"),
            125_000_000_000_000_000..145_000_000_000_000_000 => Some(Lookalike::WindowsFileTime),
            _ => None,
        }
    }
}
