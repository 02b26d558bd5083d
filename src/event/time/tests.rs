use super::*;

/// Stamps with no year are taken to be from 2024, and slashed dates to be day-first.
fn read(format: Option<&str>, zone: &str, text: &str) -> Result<String, BadTime> {
    let zone = Zone::new(Some(jiff::tz::TimeZone::posix(zone).unwrap()));
    let format = format.map_or(TimeFormat::Any, |format| TimeFormat::new(format).unwrap());
    Ok(format_time(match format.read(text, &zone)? {
        Reading::Instant(time) => time,
        Reading::Stamp(stamp) => zone.instants(&stamp, stamp.year.unwrap_or(2024))?[0],
    }))
}

const UTC: &str = "UTC0";
const LONDON: &str = "GMT0BST,M3.5.0/1,M10.5.0";

#[test]
fn every_spelling_of_one_instant_reads_the_same() {
    for text in [
        "2024-03-25T14:05:09Z",
        "2024-03-25t14:05:09z",
        "2024-03-25 14:05:09",
        " 2024-03-25 14:05:09 UTC ",
        "2024-03-25T15:05:09+01:00",
        "2024-03-25T19:35:09+0530",
        "2024-03-25 09:05:09-05",
        "2024-03-25 15:05:09 +0100 CET",
        "2024-03-25 15:05:09 GMT+1",
        "2024-03-25T15:05:09+01:00[Europe/Paris]",
        "2024/03/25 14:05:09",
        "2024.3.25_14:05:09",
        "20240325T140509Z",
        "20240325140509",
        "Mon, 25 Mar 2024 14:05:09 GMT",
        "Mon, 25 Mar 2024 10:05:09 EDT",
        "25 Mar 2024 15:05:09 +0100 (CET)",
        "[25/Mar/2024:07:05:09 -0700]",
        "Mon Mar 25 14:05:09 2024",
        "Mon Mar 25 14:05:09 UTC 2024",
        "Mon Mar 25 2024 15:05:09 GMT+0100 (Central European Standard Time)",
        "March 25th, 2024 at 2:05:09\u{202f}PM",
        "Mar 25, 2024 @ 14:05:09.000",
        "25-Mar-24 14:05:09",
        "Mar 25 14:05:09",
        "25/03/2024 14:05:09",
        "25.03.2024 14:05:09",
        "1711375509",
        "1711375509000",
        "1711375509000000",
        "1711375509000000000",
        "1711375509.0",
        "1.711375509e9",
    ] {
        assert_eq!(read(None, UTC, text).as_deref(), Ok("2024-03-25T14:05:09Z"), "{text}");
    }
}

#[test]
fn fractions_dates_and_zones_are_exact() {
    for (format, zone, text, expected) in [
        (None, UTC, "2024-03-25 14:05:09,25", "2024-03-25T14:05:09.250Z"),
        (None, UTC, "2024-03-25T14:05:09.1234567891Z", "2024-03-25T14:05:09.123456789Z"),
        (None, UTC, "1711375509.123456789", "2024-03-25T14:05:09.123456789Z"),
        (None, UTC, "-1.5", "1969-12-31T23:59:58.500Z"),
        (None, UTC, "2024-03-25", "2024-03-25T00:00:00Z"),
        (None, UTC, "2024-03-25T14:05", "2024-03-25T14:05:00Z"),
        (None, UTC, "Sept 3 2024 12:30 am", "2024-09-03T00:30:00Z"),
        (None, UTC, "2016-12-31T23:59:60Z", "2016-12-31T23:59:59.999999999Z"),
        (None, UTC, "2016-12-31 23:59:60.250 +0000", "2016-12-31T23:59:59.999999999Z"),
        (None, UTC, "25/03/2024, 12:14:40 a.m.", "2024-03-25T00:14:40Z"),
        (None, UTC, "25 de dic. de 2024 2:14 p.\u{a0}m.", "2024-12-25T14:14:00Z"),
        (None, UTC, "02/Mär/2024:11:00:00 +0200", "2024-03-02T09:00:00Z"),
        (None, UTC, "3 août 2024", "2024-08-03T00:00:00Z"),
        (None, UTC, "/Date(1711375509250-0500)/", "2024-03-25T14:05:09.250Z"),
        (None, LONDON, "Jul  1 12:00:00 BST", "2024-07-01T11:00:00Z"),
        (None, "CST-8", "Jul  1 12:00:00 CST", "2024-07-01T04:00:00Z"),
        (Some("%F %T:%f"), UTC, "2024-03-25 14:05:09:011", "2024-03-25T14:05:09.011Z"),
        (Some("%F %T:%-3f"), UTC, "2024-03-25 14:05:09:11", "2024-03-25T14:05:09.011Z"),
        (Some("%F %T:%2f %z"), UTC, "2024-03-25 14:05:09:11 +0100", "2024-03-25T13:05:09.110Z"),
        (Some("%F %T,%f"), UTC, "2024-03-25 14:05:09,123456", "2024-03-25T14:05:09.123456Z"),
        (Some("filetime"), LONDON, "133860708000000000", "2025-03-10T09:00:00Z"),
        (Some("ticks"), LONDON, "638554320000000000", "2024-07-01T11:00:00Z"),
        (Some("spreadsheet"), UTC, "45730.3333333333", "2025-03-14T08:00:00Z"),
        (None, UTC, "Mar  5 01:02:03", "2024-03-05T01:02:03Z"),
        (None, LONDON, "2024-07-01 12:00:00", "2024-07-01T11:00:00Z"),
        (None, LONDON, "2024-03-31 01:30:00", "2024-03-31T01:30:00Z"),
        (None, LONDON, "2024-10-27 01:30:00 BST", "2024-10-27T00:30:00Z"),
        (None, LONDON, "2024-10-27 01:30:00 GMT", "2024-10-27T01:30:00Z"),
        (Some("ms"), UTC, "1500", "1970-01-01T00:00:01.500Z"),
        (Some("%m/%d/%y"), UTC, "03/04/24", "2024-03-04T00:00:00Z"),
        (Some("%Y%m%d"), UTC, "20240325", "2024-03-25T00:00:00Z"),
        (Some("%d.%m. %H:%M:%S.%f"), UTC, "25.03. 14:05:09.5", "2024-03-25T14:05:09.500Z"),
        (Some("%F %I:%M %p %Z"), UTC, "2024-03-25 02:05 PM CET", "2024-03-25T13:05:00Z"),
        (Some("%s"), LONDON, "1720000000", "2024-07-03T09:46:40Z"),
    ] {
        assert_eq!(read(format, zone, text).as_deref(), Ok(expected), "{text}");
    }
}

#[test]
fn what_could_be_misread_is_refused() {
    for (text, expected) in [
        ("", BadTime::Unreadable),
        ("yesterday", BadTime::Unreadable),
        ("14:05:09", BadTime::NoDate),
        ("3 jui 2024", BadTime::Unreadable),
        ("03/04/24", BadTime::Unreadable),
        ("2024-03-25T14:05:09+25:00", BadTime::Unreadable),
        ("2024-02-30T00:00:00Z", BadTime::NoSuchDate),
        ("2024-03-25 25:00:00", BadTime::NoSuchDate),
        ("2024-03-25 14:05:09 IST", BadTime::UnknownZone),
        ("9999-12-31", BadTime::OutOfRange),
        ("1e400", BadTime::OutOfRange),
        ("99999999999999999999", BadTime::OutOfRange),
    ] {
        assert_eq!(read(None, UTC, text), Err(expected), "{text}");
    }
}
