//! Events a second, as a bar chart in SVG.

use super::peers::{NAMES, Race};

const LEFT: f64 = 90.0;
const LONGEST_BAR: f64 = 520.0;
const GROUP_HEIGHT: usize = 79;

pub fn draw(events: usize, results: &[Race]) -> String {
    let fastest = results.iter().map(|race| race.cantab).fold(f64::MAX, f64::min);
    let bar = |top: usize, colour: &str, seconds: f64, label: &str| {
        let (length, millions) = (LONGEST_BAR * fastest / seconds, events as f64 / seconds / 1e6);
        format!(
            r#"<rect x="{LEFT}" y="{top}" width="{length:.1}" height="18" rx="2" fill="{colour}"/><text x="{:.1}" y="{}">{millions:.2} {label}</text>"#,
            LEFT + length + 8.0,
            top + 14
        )
    };
    let group = |(index, &Race { workload: name, cantab, peers }): (usize, &Race)| {
        let top = 48 + GROUP_HEIGHT * index;
        let ours = bar(top, "#2563c9", cantab, "Cantab");
        let bar_of_peer = |peer: usize| {
            let label = format!("{}, which takes {:.0} times as long", NAMES[peer], peers[peer] / cantab);
            bar(top + 21 * (peer + 1), ["#c2550c", "#6b7280"][peer], peers[peer], &label)
        };
        let theirs: String = (0..peers.len()).map(bar_of_peer).collect();
        format!(
            r#"<text x="{}" y="{}" text-anchor="end" font-weight="600">{name}</text>{ours}{theirs}"#,
            LEFT - 12.0,
            top + 35
        )
    };
    let (height, groups) =
        (48 + GROUP_HEIGHT * results.len(), results.iter().enumerate().map(group).collect::<Vec<_>>().join("\n"));
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="760" height="{height}" font-family="system-ui, sans-serif" font-size="13" fill="#1c2530">
<rect width="100%" height="100%" rx="6" fill="#fff"/>
<text x="{LEFT}" y="28" font-size="15" font-weight="600">Millions of events a second, from file to detections, on two cores</text>
{groups}
</svg>
"##
    )
}
