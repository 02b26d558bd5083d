use super::*;
use crate::event::time::{SECOND, format_time};

/// 2026-12-25.
const NOW: Nanos = 1_798_156_800 * SECOND;

/// The times of a table's rows, in the order of the rows.
fn read(settings: &str, stamps: &[&str]) -> (Vec<String>, Log) {
    let rules = format!("input {{ format: csv, {settings} }} rule R {{ match any }}");
    let mut rig = file(&plan(&rules, Optimisations::ALL, DecodeOptions::default()));
    rig.feed(format!("time\n{}", stamps.join("\n")).as_bytes(), true, NOW).unwrap();
    rig.log.events.sort_by_key(|(_, line, _)| *line);
    (rig.log.events.iter().map(|(time, ..)| format_time(*time)).collect(), rig.log)
}

#[test]
fn a_log_with_no_year_ends_as_late_as_it_can_in_the_past() {
    for (settings, days, years) in [
        ("", &["Mar 27", "Apr 20"][..], &[2026, 2026][..]),
        ("", &["Dec 20", "Jan  3"], &[2025, 2026]),
        ("", &["Jan  3", "Dec 20"], &[2026, 2025]),
        ("", &["Dec 20", "Dec 30"], &[2025, 2025]),
        ("", &["Feb 29", "Mar  1"], &[2024, 2024]),
        ("", &["Jun  1", "Nov  1", "Mar  1", "Oct  1", "Jan  1"], &[2024, 2024, 2025, 2025, 2026]),
        ("year: 2017", &["Dec 31", "Jan  1", "Dec 31", "Jan  1"], &[2017, 2018, 2017, 2018]),
        ("year: 2017", &["Jan  1", "Dec 31"], &[2018, 2017]),
    ] {
        let stamps: Vec<String> = days.iter().map(|day| format!("{day} 12:00:00")).collect();
        let (times, log) = read(settings, &stamps.iter().map(String::as_str).collect::<Vec<_>>());
        assert_eq!(times.iter().map(|time| time[..4].parse().unwrap()).collect::<Vec<i32>>(), years, "{days:?}");
        assert_eq!(
            log.problems.iter().any(|problem| problem.1 == ProblemKind::Warning(Warning::YearChosen)),
            settings.is_empty()
        );
    }
}

#[test]
fn the_order_of_the_records_tells_a_repeated_hour_apart() {
    for (local, utc) in [
        (
            &["01:30", "02:10", "02:50", "02:10", "02:50", "03:10"][..],
            &["23:30", "00:10", "00:50", "01:10", "01:50", "02:10"][..],
        ),
        (&["00:00", "01:00", "02:00", "02:00", "03:00"], &["22:00", "23:00", "00:00", "01:00", "02:00"]),
        (&["02:10", "02:10", "02:09", "02:11"], &["00:10", "00:10", "00:09", "00:11"]),
        (
            &["03:10", "02:50", "02:10", "02:50", "02:10", "01:30"],
            &["02:10", "01:50", "01:10", "00:50", "00:10", "23:30"],
        ),
    ] {
        let stamps: Vec<String> = local.iter().map(|clock| format!("2024-10-27 {clock}")).collect();
        let (times, _) = read("timezone: \"Europe/Paris\"", &stamps.iter().map(String::as_str).collect::<Vec<_>>());
        assert_eq!(times.iter().map(|time| &time[11..16]).collect::<Vec<_>>(), utc);
    }
}

#[test]
fn dates_in_both_orders_are_not_guessed_at() {
    let (times, log) = read("", &["03/04/2024", "25/04/2024", "04/26/2024"]);
    assert_eq!(times, ["2024-04-03T00:00:00Z", "2024-04-25T00:00:00Z"]);
    assert!(matches!(&log.problems[..], [(4, ProblemKind::Rejected, cause)] if cause.contains("not day-first")));
}
