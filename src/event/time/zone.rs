//! From a stamp to an instant. Named zones come from jiff.

use jiff::Timestamp;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};

use super::{BadTime, Nanos, Stamp};

/// 15 January and 15 July 2025, in seconds. They show what a zone's abbreviations mean in a stamp with no year.
const RECENT_WINTER_AND_SUMMER: [i64; 2] = [1_736_899_200, 1_752_537_600];

/// The zone of stamps that name none.
#[derive(Clone, Debug)]
pub struct Zone {
    pub(super) rules: TimeZone,
    pub(super) fixed: Option<i32>,
}

impl Zone {
    pub fn new(rules: Option<TimeZone>) -> Zone {
        let rules = rules.unwrap_or(TimeZone::UTC);
        Zone { fixed: rules.to_fixed_offset().ok().map(Offset::seconds), rules }
    }

    /// Its name in the zone database, if it has one.
    pub fn name(&self) -> Option<&str> {
        self.rules.iana_name()
    }

    /// The earlier and the later instant of `stamp` in `year`. They differ only in the hour that repeats when clocks
    /// go back. A time that the clocks skipped is read as if they had not yet changed.
    #[inline(always)]
    pub fn instants(&self, stamp: &Stamp, year: i32) -> Result<[Nanos; 2], BadTime> {
        let local = stamp.local_seconds(year)?;
        if let Some(offset) = stamp.offset.or(self.fixed) {
            return Ok([stamp.instant(local, offset)?; 2]);
        }
        let [before, after] = self.offsets(local)?;
        Ok([stamp.instant(local, before.seconds())?, stamp.instant(local, after.seconds())?])
    }

    pub(super) fn offsets(&self, local_seconds: i64) -> Result<[Offset; 2], BadTime> {
        let civil = Offset::UTC.to_datetime(Timestamp::from_second(local_seconds).map_err(|_| BadTime::OutOfRange)?);
        Ok(match self.rules.to_ambiguous_timestamp(civil).offset() {
            AmbiguousOffset::Unambiguous { offset } | AmbiguousOffset::Gap { before: offset, .. } => [offset; 2],
            AmbiguousOffset::Fold { before, after } => [before, after],
        })
    }

    /// The offset that `name` gives `stamp`: one of this zone's abbreviations, one with a single meaning, or the name
    /// of another zone.
    pub(super) fn offset_named(&self, name: &str, stamp: &Stamp) -> Result<i32, BadTime> {
        let local = stamp.year.and_then(|year| stamp.local_seconds(year).ok());
        let own = match stamp.year {
            Some(_) => local.and_then(|local| self.offset_abbreviated(name, local)),
            None => RECENT_WINTER_AND_SUMMER.iter().find_map(|local| self.offset_abbreviated(name, *local)),
        };
        if let Some(offset) = own {
            return Ok(offset);
        }
        if let Some(hours) = hours_of(name) {
            return Ok(hours * 3_600);
        }
        if name.contains('/')
            && let Some(local) = local
            && let Ok(rules) = TimeZone::get(name)
            && let Ok([earlier, _]) = Zone::new(Some(rules)).offsets(local)
        {
            return Ok(earlier.seconds());
        }
        Err(BadTime::UnknownZone)
    }

    /// The offset that this zone has at a local time, and calls `abbreviation`.
    fn offset_abbreviated(&self, abbreviation: &str, local_seconds: i64) -> Option<i32> {
        self.offsets(local_seconds).ok()?.into_iter().map(Offset::seconds).find(|offset| {
            let instant = Timestamp::from_second(local_seconds - i64::from(*offset));
            instant.is_ok_and(|instant| self.rules.to_offset_info(instant).abbreviation() == abbreviation)
        })
    }
}

/// Whether a word after a stamp is a zone, where it could also be a host's name.
pub fn is_common_abbreviation(word: &str) -> bool {
    word.len() > 2 && (hours_of(word).is_some() || matches!(word, "BST" | "IST" | "AST" | "ADT" | "AKST" | "AKDT"))
}

/// The zones of RFC 2822, and abbreviations that no two zones share.
fn hours_of(abbreviation: &str) -> Option<i32> {
    Some(match abbreviation {
        "Z" | "z" | "UT" | "UTC" | "utc" | "GMT" | "WET" => 0,
        "WEST" | "CET" => 1,
        "CEST" | "EET" | "SAST" => 2,
        "EEST" | "MSK" => 3,
        "HKT" | "SGT" | "AWST" => 8,
        "JST" | "KST" => 9,
        "AEST" => 10,
        "AEDT" => 11,
        "NZST" => 12,
        "NZDT" => 13,
        "EDT" => -4,
        "EST" | "CDT" => -5,
        "CST" | "MDT" => -6,
        "MST" | "PDT" => -7,
        "PST" => -8,
        "HST" => -10,
        _ => return None,
    })
}
