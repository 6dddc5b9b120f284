//! Draws the comparison with other sandboxes.

use std::fmt::Write;

use crate::timing::Times;

const ROW: usize = 26;
const LONGEST_BAR: f64 = 400.0;

/// A bar for each median. Its colours show on a light page and on a dark one.
pub(crate) fn draw(results: &[(&str, Times)]) -> String {
    let slowest = results.iter().map(|(_, times)| times.percentile(50)).fold(0.0, f64::max);
    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="640" height="{}" font-family="sans-serif" font-size="14" fill="#777">
<text y="16">sh -c true, whole process, median</text>
"##,
        ROW * (results.len() + 1) + 4
    );
    for (number, (name, times)) in (1..).zip(results) {
        let (median, top) = (times.percentile(50), ROW * number);
        let (width, baseline) = ((median / slowest * LONGEST_BAR).max(1.0), top + 15);
        let colour = if *name == "tollrun" { "#e8590c" } else { "#999" };
        writeln!(
            svg,
            r#"<text y="{baseline}">{name}</text><rect x="140" y="{top}" width="{width:.0}" height="20" fill="{colour}"/><text x="{:.0}" y="{baseline}">{median:.1} ms</text>"#,
            width + 148.0
        )
        .unwrap();
    }
    svg + "</svg>\n"
}
