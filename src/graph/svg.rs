//! A picture that needs nothing else, and follows the viewer's light or dark setting.

use super::diagram::{Arrow, Diagram, Line, Shape, Stroke, Tone};
use super::layout::{self, Link, Placement, Room, Spot};

/// Of a character of 12px monospace type, with a little to spare.
const COLUMN: f64 = 7.4;
const ROW: f64 = 16.0;
const MARGIN: f64 = 20.0;
const LABEL_GAP: f64 = 6.0;
const LOOP_REACH: f64 = 26.0;
const HEAD: f64 = 8.0;
/// No arrow meets a box nearer to its corner than this.
const CORNER: f64 = 12.0;
/// A picture wider than this runs down the page instead, if that makes it narrower.
const PAGE_WIDTH: f64 = 1100.0;

pub const STYLE: &str = include_str!("style.css");

#[derive(Clone, Copy, PartialEq)]
enum Flow {
    Right,
    Down,
}

/// Along, then across.
type Point = (f64, f64);

impl Flow {
    /// Turns a width and a height into a length and a breadth, or back.
    fn turn(self, (a, b): Point) -> Point {
        if self == Flow::Right { (a, b) } else { (b, a) }
    }

    /// Labels and loops go above what they belong to, or to its right.
    fn label_side(self) -> f64 {
        if self == Flow::Right { -1.0 } else { 1.0 }
    }

    fn room(self, along: f64, half_breadth: f64, for_labels: f64) -> Room {
        let [before, after] = if self == Flow::Right { [for_labels, 0.0] } else { [0.0, for_labels] };
        Room { along, before: half_breadth + before, after: half_breadth + after }
    }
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
        if canvas.size().0 > PAGE_WIDTH {
            let other = Canvas::new(self, Flow::Down);
            canvas = if other.size().0 < canvas.size().0 { other } else { canvas };
        }
        let (width, height) = canvas.size();
        let (heading_width, heading_height) = text_size(heading);
        let top = MARGIN + if heading.is_empty() { 0.0 } else { heading_height + ROW };
        let (width, height) = (width.max(heading_width) + 2.0 * MARGIN, top + height + MARGIN);
        let title = self.heading.first().map_or(String::new(), escape);
        [
            format!(
                "<svg xmlns=\"http://www.w3.org/2000/svg\" class=\"cantab-graph\" role=\"img\" \
                 width=\"{width:.0}\" height=\"{height:.0}\" viewBox=\"0 0 {width:.0} {height:.0}\">\n"
            ),
            format!("<title>{title}</title>\n{style}"),
            format!("<rect class=\"paper\" width=\"{width:.0}\" height=\"{height:.0}\" rx=\"8\"/>\n"),
            text(heading, (MARGIN, MARGIN + heading_height / 2.0), "start"),
            format!("<g transform=\"translate({MARGIN} {top})\">\n{}</g>\n</svg>\n", canvas.draw()),
        ]
        .concat()
    }
}

struct Canvas<'d> {
    diagram: &'d Diagram,
    flow: Flow,
    /// Each box's length and breadth.
    boxes: Vec<Point>,
    /// The arrows that join two boxes, in the order of the placement's routes.
    joining: Vec<&'d Arrow>,
    placement: Placement,
}

impl<'d> Canvas<'d> {
    fn new(diagram: &'d Diagram, flow: Flow) -> Canvas<'d> {
        let padded = |(width, height): Point| flow.turn(((width + 26.0).max(40.0), height + 20.0));
        let boxes: Vec<Point> = diagram.nodes.iter().map(|node| padded(text_size(&node.lines))).collect();
        let box_room =
            |(index, &(along, across)): (usize, &Point)| match flow.turn(text_size(&loop_label(diagram, index))) {
                (0.0, _) => flow.room(along, across / 2.0, 0.0),
                (length, breadth) => flow.room(along.max(length), across / 2.0, LOOP_REACH + LABEL_GAP + breadth),
            };
        let joining: Vec<&Arrow> = diagram.arrows.iter().filter(|arrow| arrow.from != arrow.to).collect();
        let link = |arrow: &&Arrow| {
            let (length, breadth) = flow.turn(text_size(&arrow.lines));
            Link { from: arrow.from, to: arrow.to, label: flow.room(length, 0.0, breadth + LABEL_GAP) }
        };
        let rooms: Vec<Room> = boxes.iter().enumerate().map(box_room).collect();
        let placement = layout::place(&rooms, &joining.iter().map(link).collect::<Vec<_>>());
        Canvas { diagram, flow, boxes, joining, placement }
    }

    fn size(&self) -> Point {
        self.flow.turn((self.placement.length, self.placement.breadth))
    }

    fn draw(&self) -> String {
        let nodes = 0..self.diagram.nodes.len();
        let arrows = (0..self.joining.len()).map(|index| self.arrow(index));
        arrows.chain(nodes.clone().map(|node| self.loops(node))).chain(nodes.map(|node| self.node(node))).collect()
    }

    fn node(&self, index: usize) -> String {
        let (node, spot) = (&self.diagram.nodes[index], self.placement.boxes[index]);
        let ((x, y), (width, height)) = (self.flow.turn((spot.along, spot.across)), self.flow.turn(self.boxes[index]));
        let rectangle = |class: &str, inset: f64, radius: f64| {
            let (width, height) = (width - 2.0 * inset, height - 2.0 * inset);
            let (x, y) = (x - width / 2.0, y - height / 2.0);
            format!(
                "<rect class=\"{class}\" x=\"{x:.1}\" y=\"{y:.1}\" width=\"{width:.1}\" height=\"{height:.1}\" rx=\"{radius}\"/>\n"
            )
        };
        let outline = match node.shape {
            Shape::Source => rectangle("box", 0.0, 18.0),
            Shape::State => rectangle("box", 0.0, 8.0),
            Shape::Faint => rectangle("box faint", 0.0, 8.0),
            Shape::Detection => rectangle("box detection", 0.0, 8.0) + &rectangle("box detection", 3.5, 5.0),
        };
        let drawn = outline + &text(&node.lines, (x, y), "middle");
        match node.rule {
            Some(rule) => format!("<g data-rule=\"{rule}\">\n{drawn}</g>\n"),
            None => drawn,
        }
    }

    fn arrow(&self, index: usize) -> String {
        let (arrow, route) = (self.joining[index], &self.placement.routes[index]);
        let (mut start, mut end) = (self.port(index, 0), self.port(index, 1));
        let head = if route.backward { self.head(start, (-1.0, 0.0)) } else { self.head(end, (1.0, 0.0)) };
        if route.backward {
            start.0 += HEAD
        } else {
            end.0 -= HEAD
        }
        // Straight through each layer, where the line has its own room, and curving only between layers.
        let [first, last] = self.ends(index).map(|node| self.placement.boxes[node]);
        let mut at = (start.0.max(first.along + first.layer_length / 2.0), start.1);
        let mut path = format!("M{}L{}", self.point(start), self.point(at));
        let stretch = |stop: &Spot| [-0.5, 0.5].map(|end| (stop.along + end * stop.layer_length, stop.across));
        let final_stretch = [(end.0.min(last.along - last.layer_length / 2.0), end.1), end];
        for [entry, exit] in route.stops.iter().map(stretch).chain([final_stretch]) {
            let middle = (at.0 + entry.0) / 2.0;
            let points = [(middle, at.1), (middle, entry.1), entry, exit].map(|point| self.point(point));
            path += &format!("C{} {} {}L{}", points[0], points[1], points[2], points[3]);
            at = exit;
        }
        stroke(arrow.stroke, &path, &head) + &self.label(&arrow.lines, (route.label.along, route.label.across))
    }

    /// The boxes that an arrow joins, in the order of their layers.
    fn ends(&self, index: usize) -> [usize; 2] {
        let Arrow { from, to, .. } = *self.joining[index];
        if self.placement.routes[index].backward { [to, from] } else { [from, to] }
    }

    /// Where an arrow meets its earlier box (0) or its later one (1). Arrows share a side in the order that they fan out.
    fn port(&self, index: usize, end: usize) -> Point {
        let node = self.ends(index)[end];
        let heading = |index: usize| {
            let stops = &self.placement.routes[index].stops;
            stops[end * (stops.len() - 1)].across
        };
        let (spot, (length, breadth)) = (self.placement.boxes[node], self.boxes[node]);
        let sharing = (0..self.joining.len()).filter(|&other| self.ends(other)[end] == node);
        let mut headings: Vec<f64> = sharing.map(heading).collect();
        headings.sort_by(f64::total_cmp);
        // Each goes straight out if the side has room for that. Otherwise they are spaced evenly.
        let reach = breadth / 2.0 - CORNER;
        let straight = |heading: f64| (heading - spot.across).clamp(-reach, reach);
        let (place, count) = (headings.partition_point(|&other| other < heading(index)) as f64, headings.len() as f64);
        let offset = match headings.windows(2).all(|pair| straight(pair[1]) - straight(pair[0]) >= HEAD) {
            true if count > 1.0 || (heading(index) - spot.across).abs() <= reach => straight(heading(index)),
            _ => ((breadth - CORNER) / count).min(14.0) * (place - (count - 1.0) / 2.0),
        };
        (spot.along + length * (0.5 - end as f64), spot.across + offset)
    }

    /// A box's arrows to itself, as one loop.
    fn loops(&self, node: usize) -> String {
        let Some(first) = loops(self.diagram, node).next() else { return String::new() };
        let (spot, side) = (self.placement.boxes[node], self.flow.label_side());
        let at = |along: f64, out: f64| (spot.along + along, spot.across + side * (self.boxes[node].1 / 2.0 + out));
        let points = [at(-9.0, 0.0), at(-20.0, 33.0), at(13.0, 33.0), at(9.0, HEAD)].map(|point| self.point(point));
        let path = format!("M{}C{} {} {}", points[0], points[1], points[2], points[3]);
        stroke(first.stroke, &path, &self.head(at(9.0, 0.0), (0.0, -side)))
            + &self.label(&loop_label(self.diagram, node), at(0.0, LOOP_REACH))
    }

    fn label(&self, lines: &[Line], beside: Point) -> String {
        let (x, y) = self.flow.turn(beside);
        match self.flow {
            Flow::Right => text(lines, (x, y - LABEL_GAP / 2.0 - text_size(lines).1 / 2.0), "middle"),
            Flow::Down => text(lines, (x + LABEL_GAP, y), "start"),
        }
    }

    fn head(&self, tip: Point, (along, across): Point) -> String {
        let corner = |side: f64| (tip.0 - HEAD * along + side * across, tip.1 - HEAD * across + side * along);
        format!("M{}L{}L{}Z", self.point(tip), self.point(corner(4.0)), self.point(corner(-4.0)))
    }

    fn point(&self, point: Point) -> String {
        let (x, y) = self.flow.turn(point);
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

fn text_size(lines: &[Line]) -> Point {
    (lines.iter().map(Line::columns).max().unwrap_or(0) as f64 * COLUMN, lines.len() as f64 * ROW)
}

/// `y` is the middle of the block.
fn text(lines: &[Line], (x, y): Point, anchor: &str) -> String {
    let row = |(index, line): (usize, &Line)| {
        let y = y + (index as f64 - (lines.len() - 1) as f64 / 2.0) * ROW + 4.0;
        let class = match line.tone {
            Tone::Name => "name",
            Tone::Event => "event",
            Tone::Guard => "guard",
            Tone::Time => "time",
            Tone::Veto => "veto",
            Tone::Remark => "remark",
        };
        format!("<text class=\"{class}\" x=\"{x:.1}\" y=\"{y:.1}\" text-anchor=\"{anchor}\">{}</text>\n", escape(line))
    };
    lines.iter().enumerate().map(row).collect()
}

fn escape(line: &Line) -> String {
    line.text().replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
