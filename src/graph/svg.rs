//! A picture that needs nothing else, and follows the viewer's light or dark setting.

use super::diagram::{Arrow, Diagram, Line, Shape, Stroke, Tone};
use super::layout::{self, Extent, Link, Placement};

/// Of a character of 12px monospace type, with a little to spare.
const COLUMN_WIDTH: f64 = 7.4;
const ROW_HEIGHT: f64 = 16.0;
const MARGIN: f64 = 20.0;
const LABEL_GAP: f64 = 6.0;
/// How far an arrow from a box to itself stands out.
const LOOP_HEIGHT: f64 = 26.0;
const ARROWHEAD: f64 = 8.0;
/// No arrow meets a box nearer to its corner than this.
const CORNER: f64 = 12.0;
/// A picture wider than this runs down the page instead, if that makes it narrower.
const PAGE_WIDTH: f64 = 1100.0;

pub const STYLE: &str = include_str!("style.css");

/// A point, a size or a direction in the layout's terms.
#[derive(Clone, Copy)]
struct Vector {
    along: f64,
    across: f64,
}

/// A size on the page.
#[derive(Clone, Copy)]
struct Size {
    width: f64,
    height: f64,
}

/// The direction of the arrows on the page.
#[derive(Clone, Copy)]
enum Flow {
    Right,
    Down,
}

impl Flow {
    /// Gives x and y, or a width and a height.
    fn to_page(self, vector: Vector) -> (f64, f64) {
        match self {
            Flow::Right => (vector.along, vector.across),
            Flow::Down => (vector.across, vector.along),
        }
    }

    fn to_layout(self, size: Size) -> Vector {
        match self {
            Flow::Right => Vector { along: size.width, across: size.height },
            Flow::Down => Vector { along: size.height, across: size.width },
        }
    }

    /// Labels and loops go above what they belong to, or to its right. This is the sign of that side.
    fn label_side(self) -> f64 {
        match self {
            Flow::Right => -1.0,
            Flow::Down => 1.0,
        }
    }

    fn extent(self, along: f64, half_breadth: f64, for_labels: f64) -> Extent {
        match self {
            Flow::Right => Extent { along, before: half_breadth + for_labels, after: half_breadth },
            Flow::Down => Extent { along, before: half_breadth, after: half_breadth + for_labels },
        }
    }
}

/// The ends of an arrow, in the order of their layers.
#[derive(Clone, Copy)]
enum End {
    Earlier,
    Later,
}

impl Diagram {
    pub fn to_svg(&self) -> String {
        self.svg(&self.heading, &format!("<style>\n{STYLE}</style>\n"))
    }

    /// For a page that has [`STYLE`] and a title of its own.
    pub fn to_bare_svg(&self) -> String {
        self.svg(self.heading.get(1..).unwrap_or_default(), "")
    }

    fn svg(&self, heading: &[Line], style: &str) -> String {
        let mut canvas = Canvas::new(self, Flow::Right);
        if canvas.size().width > PAGE_WIDTH {
            let downward = Canvas::new(self, Flow::Down);
            if downward.size().width < canvas.size().width {
                canvas = downward;
            }
        }
        let heading_size = text_size(heading);
        let top = MARGIN + if heading.is_empty() { 0.0 } else { heading_size.height + ROW_HEIGHT };
        let width = canvas.size().width.max(heading_size.width) + 2.0 * MARGIN;
        let height = top + canvas.size().height + MARGIN;
        let title = self.heading.first().map_or(String::new(), escape);
        [
            format!(
                "<svg xmlns=\"http://www.w3.org/2000/svg\" class=\"cantab-graph\" role=\"img\" \
                 width=\"{width:.0}\" height=\"{height:.0}\" viewBox=\"0 0 {width:.0} {height:.0}\">\n"
            ),
            format!("<title>{title}</title>\n{style}"),
            format!("<rect class=\"paper\" width=\"{width:.0}\" height=\"{height:.0}\" rx=\"8\"/>\n"),
            text(heading, MARGIN, MARGIN + heading_size.height / 2.0, "start"),
            format!("<g transform=\"translate({MARGIN} {top})\">\n{}</g>\n</svg>\n", canvas.draw()),
        ]
        .concat()
    }
}

struct Canvas<'d> {
    diagram: &'d Diagram,
    flow: Flow,
    box_sizes: Vec<Vector>,
    /// The arrows that join two boxes, in the order of the placement's routes.
    joining: Vec<&'d Arrow>,
    placement: Placement,
}

impl<'d> Canvas<'d> {
    fn new(diagram: &'d Diagram, flow: Flow) -> Canvas<'d> {
        let mut box_sizes = Vec::new();
        let mut extents = Vec::new();
        for (index, node) in diagram.nodes.iter().enumerate() {
            let Size { width, height } = text_size(&node.lines);
            let size = flow.to_layout(Size { width: (width + 26.0).max(40.0), height: height + 20.0 });
            let label = flow.to_layout(text_size(&loop_label(diagram, index)));
            let for_loop = if label.along == 0.0 { 0.0 } else { LOOP_HEIGHT + LABEL_GAP + label.across };
            box_sizes.push(size);
            extents.push(flow.extent(size.along.max(label.along), size.across / 2.0, for_loop));
        }
        let joining: Vec<&Arrow> = diagram.arrows.iter().filter(|arrow| arrow.from != arrow.to).collect();
        let link = |arrow: &&Arrow| {
            let label = flow.to_layout(text_size(&arrow.lines));
            Link { from: arrow.from, to: arrow.to, label: flow.extent(label.along, 0.0, label.across + LABEL_GAP) }
        };
        let links: Vec<Link> = joining.iter().map(link).collect();
        Canvas { diagram, flow, box_sizes, joining, placement: layout::place(&extents, &links) }
    }

    fn size(&self) -> Size {
        let (width, height) =
            self.flow.to_page(Vector { along: self.placement.length, across: self.placement.breadth });
        Size { width, height }
    }

    fn draw(&self) -> String {
        let mut out = String::new();
        out.extend((0..self.joining.len()).map(|arrow| self.arrow(arrow)));
        out.extend((0..self.diagram.nodes.len()).map(|node| self.loops(node)));
        out.extend((0..self.diagram.nodes.len()).map(|node| self.node(node)));
        out
    }

    fn node(&self, index: usize) -> String {
        let node = &self.diagram.nodes[index];
        let centre = self.placement.boxes[index];
        let (x, y) = self.flow.to_page(Vector { along: centre.along, across: centre.across });
        let (width, height) = self.flow.to_page(self.box_sizes[index]);
        let rectangle = |class: &str, inset: f64, radius: f64| {
            let width = width - 2.0 * inset;
            let height = height - 2.0 * inset;
            let left = x - width / 2.0;
            let top = y - height / 2.0;
            format!(
                "<rect class=\"{class}\" x=\"{left:.1}\" y=\"{top:.1}\" \
                 width=\"{width:.1}\" height=\"{height:.1}\" rx=\"{radius}\"/>\n"
            )
        };
        let outline = match node.shape {
            Shape::Source => rectangle("box", 0.0, 18.0),
            Shape::State => rectangle("box", 0.0, 8.0),
            Shape::Table => rectangle("box", 0.0, 0.0) + &rectangle("box", 3.5, 0.0),
            Shape::Faint => rectangle("box faint", 0.0, 8.0),
            Shape::Detection => rectangle("box detection", 0.0, 8.0) + &rectangle("box detection", 3.5, 5.0),
        };
        let drawn = outline + &text(&node.lines, x, y, "middle");
        match node.rule {
            Some(rule) => format!("<g data-rule=\"{rule}\">\n{drawn}</g>\n"),
            None => drawn,
        }
    }

    fn arrow(&self, index: usize) -> String {
        let arrow = self.joining[index];
        let route = &self.placement.routes[index];
        let mut start = self.port(index, End::Earlier);
        let mut end = self.port(index, End::Later);
        let head;
        if route.is_backward {
            head = self.arrowhead(start, Vector { along: -1.0, across: 0.0 });
            start.along += ARROWHEAD;
        } else {
            head = self.arrowhead(end, Vector { along: 1.0, across: 0.0 });
            end.along -= ARROWHEAD;
        }

        // The line is straight through each layer, where it has its own room, and curves only between layers.
        let first_box = self.placement.boxes[self.node_at(index, End::Earlier)];
        let last_box = self.placement.boxes[self.node_at(index, End::Later)];
        let mut at = Vector { along: start.along.max(first_box.along + first_box.layer_length / 2.0), ..start };
        let mut path = format!("M{}L{}", self.point(start), self.point(at));
        for waypoint in &route.waypoints {
            let entry = Vector { along: waypoint.along - waypoint.layer_length / 2.0, across: waypoint.across };
            let exit = Vector { along: waypoint.along + waypoint.layer_length / 2.0, across: waypoint.across };
            path += &self.curve_then_line(at, entry, exit);
            at = exit;
        }
        let entry = Vector { along: end.along.min(last_box.along - last_box.layer_length / 2.0), ..end };
        path += &self.curve_then_line(at, entry, end);

        let label_at = Vector { along: route.label.along, across: route.label.across };
        stroke(arrow.stroke, &path, &head) + &self.label(&arrow.lines, label_at)
    }

    /// Path commands for an S-shaped curve from `from` to `entry`, and a line on to `exit`.
    fn curve_then_line(&self, from: Vector, entry: Vector, exit: Vector) -> String {
        let along = (from.along + entry.along) / 2.0;
        let first_control = self.point(Vector { along, ..from });
        let second_control = self.point(Vector { along, ..entry });
        format!("C{first_control} {second_control} {}L{}", self.point(entry), self.point(exit))
    }

    fn node_at(&self, arrow: usize, end: End) -> usize {
        let Arrow { from, to, .. } = *self.joining[arrow];
        match (end, self.placement.routes[arrow].is_backward) {
            (End::Earlier, false) | (End::Later, true) => from,
            (End::Earlier, true) | (End::Later, false) => to,
        }
    }

    /// The position across of the arrow's waypoint that is nearest to one of its ends.
    fn heading(&self, arrow: usize, end: End) -> f64 {
        let waypoints = &self.placement.routes[arrow].waypoints;
        match end {
            End::Earlier => waypoints[0].across,
            End::Later => waypoints[waypoints.len() - 1].across,
        }
    }

    /// Where one end of an arrow meets its box. Arrows share a side in the order that they fan out.
    fn port(&self, arrow: usize, end: End) -> Vector {
        let node = self.node_at(arrow, end);
        let centre = self.placement.boxes[node];
        let size = self.box_sizes[node];
        let heading = self.heading(arrow, end);
        let sharing = (0..self.joining.len()).filter(|&other| self.node_at(other, end) == node);
        let mut headings: Vec<f64> = sharing.map(|other| self.heading(other, end)).collect();
        headings.sort_by(f64::total_cmp);

        // Each goes straight out if the side has room for that. Otherwise they are spaced evenly.
        let max_offset = size.across / 2.0 - CORNER;
        let straight = |heading: f64| (heading - centre.across).clamp(-max_offset, max_offset);
        let has_room = if headings.len() == 1 {
            (heading - centre.across).abs() <= max_offset
        } else {
            headings.array_windows().all(|&[one, next]| straight(next) - straight(one) >= ARROWHEAD)
        };
        let offset = if has_room {
            straight(heading)
        } else {
            let place = headings.partition_point(|&other| other < heading) as f64;
            let count = headings.len() as f64;
            ((size.across - CORNER) / count).min(14.0) * (place - (count - 1.0) / 2.0)
        };
        let along = match end {
            End::Earlier => centre.along + size.along / 2.0,
            End::Later => centre.along - size.along / 2.0,
        };
        Vector { along, across: centre.across + offset }
    }

    /// A box's arrows to itself, as one loop.
    fn loops(&self, node: usize) -> String {
        let Some(first) = loops(self.diagram, node).next() else { return String::new() };
        let centre = self.placement.boxes[node];
        let side = self.flow.label_side();
        // A point that is so far along from the box's centre, and so far out from its side.
        let at = |along: f64, out: f64| Vector {
            along: centre.along + along,
            across: centre.across + side * (self.box_sizes[node].across / 2.0 + out),
        };
        let [start, first_control, second_control, end] =
            [at(-9.0, 0.0), at(-20.0, 33.0), at(13.0, 33.0), at(9.0, ARROWHEAD)].map(|point| self.point(point));
        let path = format!("M{start}C{first_control} {second_control} {end}");
        let head = self.arrowhead(at(9.0, 0.0), Vector { along: 0.0, across: -side });
        stroke(first.stroke, &path, &head) + &self.label(&loop_label(self.diagram, node), at(0.0, LOOP_HEIGHT))
    }

    fn label(&self, lines: &[Line], beside: Vector) -> String {
        let (x, y) = self.flow.to_page(beside);
        match self.flow {
            Flow::Right => text(lines, x, y - LABEL_GAP / 2.0 - text_size(lines).height / 2.0, "middle"),
            Flow::Down => text(lines, x + LABEL_GAP, y, "start"),
        }
    }

    fn arrowhead(&self, tip: Vector, direction: Vector) -> String {
        let corner = |side: f64| Vector {
            along: tip.along - ARROWHEAD * direction.along + side * direction.across,
            across: tip.across - ARROWHEAD * direction.across + side * direction.along,
        };
        format!("M{}L{}L{}Z", self.point(tip), self.point(corner(4.0)), self.point(corner(-4.0)))
    }

    fn point(&self, point: Vector) -> String {
        let (x, y) = self.flow.to_page(point);
        format!("{x:.1},{y:.1}")
    }
}

fn loops(diagram: &Diagram, node: usize) -> impl Iterator<Item = &Arrow> {
    diagram.arrows.iter().filter(move |arrow| arrow.from == node && arrow.to == node)
}

fn loop_label(diagram: &Diagram, node: usize) -> Vec<Line> {
    let labels: Vec<&[Line]> = loops(diagram, node).map(|arrow| &arrow.lines[..]).collect();
    labels.join(&Tone::Remark.lines("or")[..])
}

fn stroke(stroke: Stroke, path: &str, head: &str) -> String {
    let class = match stroke {
        Stroke::Plain => "plain",
        Stroke::Strong => "strong",
        Stroke::Timer => "timer",
        Stroke::Immediate => "immediate",
        Stroke::Absence => "absence",
    };
    format!("<g class=\"{class}\"><path class=\"line\" d=\"{path}\"/><path class=\"head\" d=\"{head}\"/></g>\n")
}

fn text_size(lines: &[Line]) -> Size {
    let columns = lines.iter().map(Line::columns).max().unwrap_or(0);
    Size { width: columns as f64 * COLUMN_WIDTH, height: lines.len() as f64 * ROW_HEIGHT }
}

/// `y` is the middle of the block.
fn text(lines: &[Line], x: f64, y: f64, anchor: &str) -> String {
    let mut out = String::new();
    for (index, line) in lines.iter().enumerate() {
        let y = y + (index as f64 - (lines.len() - 1) as f64 / 2.0) * ROW_HEIGHT + 4.0;
        let class = match line.tone {
            Tone::Name => "name",
            Tone::Event => "event",
            Tone::Guard => "guard",
            Tone::Time => "time",
            Tone::Veto => "veto",
            Tone::Remark => "remark",
        };
        let text = escape(line);
        out += &format!("<text class=\"{class}\" x=\"{x:.1}\" y=\"{y:.1}\" text-anchor=\"{anchor}\">{text}</text>\n");
    }
    out
}

fn escape(line: &Line) -> String {
    line.text().replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
