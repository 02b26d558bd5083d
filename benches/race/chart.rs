//! Events a second, as a bar chart in SVG.

const LEFT: f64 = 90.0;
const LONGEST_BAR: f64 = 440.0;

/// `results` has each workload's name, and its seconds for Cantab and for Flink.
pub fn draw(events: usize, results: &[(&str, f64, f64)]) -> String {
    let fastest = results.iter().map(|&(_, seconds, _)| seconds).fold(f64::MAX, f64::min);
    let bar = |top: usize, colour: &str, seconds: f64, label: &str| {
        let (length, millions) = (LONGEST_BAR * fastest / seconds, events as f64 / seconds / 1e6);
        format!(
            r#"<rect x="{LEFT}" y="{top}" width="{length:.1}" height="18" rx="2" fill="{colour}"/><text x="{:.1}" y="{}">{millions:.2} {label}</text>"#,
            LEFT + length + 8.0,
            top + 14
        )
    };
    let group = |(index, &(name, cantab, flink)): (usize, &(&str, f64, f64))| {
        let top = 48 + 58 * index;
        let ours = bar(top, "#2563c9", cantab, &format!("Cantab, {:.0} times as fast", flink / cantab));
        let theirs = bar(top + 21, "#c2550c", flink, "Flink CEP");
        format!(
            r#"<text x="{}" y="{}" text-anchor="end" font-weight="600">{name}</text>{ours}{theirs}"#,
            LEFT - 12.0,
            top + 24
        )
    };
    let (height, groups) =
        (48 + 58 * results.len(), results.iter().enumerate().map(group).collect::<Vec<_>>().join("\n"));
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="760" height="{height}" font-family="system-ui, sans-serif" font-size="13" fill="#1c2530">
<rect width="100%" height="100%" rx="6" fill="#fff"/>
<text x="{LEFT}" y="28" font-size="15" font-weight="600">Millions of events a second, from file to detections, on two cores</text>
{groups}
</svg>
"##
    )
}
