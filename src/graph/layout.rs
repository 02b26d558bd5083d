//! Places boxes and arrows in layers, after Sugiyama. Arrows run *along*, and each layer lies *across*.
//!
//! Boxes take the even layers. An arrow has a waypoint in every layer that it crosses, and one of those
//! makes room for its label.

use std::ops::Range;

const LAYER_GAP: f64 = 26.0;
const MAX_LAYER_GAP: f64 = 120.0;
const NEIGHBOUR_GAP: f64 = 28.0;
/// How near an arrow may pass for the sake of running straight.
const TIGHT_GAP: f64 = 14.0;
const ORDERING_SWEEPS: usize = 8;
const SPACING_SWEEPS: usize = 24;

/// The space that something needs: its length, and how far it reaches to each side of its centre line.
#[derive(Clone, Copy, Debug, Default)]
pub struct Extent {
    pub along: f64,
    pub before: f64,
    pub after: f64,
}

/// Where something was put: its centre, and the length of its layer.
#[derive(Clone, Copy, Debug, Default)]
pub struct Position {
    pub along: f64,
    pub across: f64,
    pub layer_length: f64,
}

pub struct Link {
    pub from: usize,
    pub to: usize,
    pub label: Extent,
}

pub struct Route {
    /// It runs against the layers, so `waypoints` go from its head to its tail.
    pub is_backward: bool,
    pub waypoints: Vec<Position>,
    pub label: Position,
}

pub struct Placement {
    pub boxes: Vec<Position>,
    pub routes: Vec<Route>,
    pub length: f64,
    pub breadth: f64,
}

/// A box or a waypoint.
#[derive(Default)]
struct Item {
    extent: Extent,
    layer: usize,
    position: Position,
    /// The items that it is joined to in the layer before, and in the layer after.
    earlier: Vec<usize>,
    later: Vec<usize>,
}

/// The items of one link.
struct Chain {
    is_backward: bool,
    waypoints: Range<usize>,
    labelled: usize,
}

/// No link may join a box to itself.
pub fn place(boxes: &[Extent], links: &[Link]) -> Placement {
    let ranks = ranks(boxes.len(), links);
    let last_rank = ranks.iter().copied().max().unwrap_or(0);
    let mut layout = Layout { items: Vec::new(), layers: vec![Vec::new(); 2 * last_rank + 1] };
    for (&extent, rank) in boxes.iter().zip(ranks) {
        layout.add_item(extent, 2 * rank);
    }
    let chains: Vec<Chain> = links.iter().map(|link| layout.add_link(link)).collect();

    layout.reduce_crossings();
    layout.spread_across();
    for chain in &chains {
        layout.straighten(chain.waypoints.clone());
    }
    let breadth = layout.move_to_edge();
    let length = layout.spread_along();

    let positions = |items: Range<usize>| layout.items[items].iter().map(|item| item.position).collect();
    let route = |chain: Chain| Route {
        is_backward: chain.is_backward,
        waypoints: positions(chain.waypoints),
        label: layout.items[chain.labelled].position,
    };
    Placement { boxes: positions(0..boxes.len()), routes: chains.into_iter().map(route).collect(), length, breadth }
}

/// Each box's rank is past those of the boxes that lead to it, not counting links that close a cycle.
fn ranks(count: usize, links: &[Link]) -> Vec<usize> {
    let mut is_seen = vec![false; count];
    let mut post_order = Vec::new();
    for node in 0..count {
        visit_depth_first(node, links, &mut is_seen, &mut post_order);
    }

    let mut ranks = vec![0; count];
    let mut is_ranked = vec![false; count];
    for &node in post_order.iter().rev() {
        for link in links.iter().filter(|link| link.from == node || link.to == node) {
            let other = if link.from == node { link.to } else { link.from };
            if is_ranked[other] {
                ranks[node] = ranks[node].max(ranks[other] + 1);
            }
        }
        is_ranked[node] = true;
    }

    // A box that nothing leads to moves up to just before the first that it leads to.
    for node in 0..count {
        if links.iter().all(|link| link.to != node) {
            let outgoing = links.iter().filter(|link| link.from == node);
            ranks[node] = outgoing.map(|link| ranks[link.to] - 1).min().unwrap_or(0);
        }
    }
    ranks
}

fn visit_depth_first(node: usize, links: &[Link], is_seen: &mut [bool], post_order: &mut Vec<usize>) {
    if is_seen[node] {
        return;
    }
    is_seen[node] = true;
    for link in links.iter().filter(|link| link.from == node) {
        visit_depth_first(link.to, links, is_seen, post_order);
    }
    post_order.push(node);
}

/// The layer to work on at one step of a sweep. Even sweeps go forward, and odd ones back.
fn layer_at(sweep: usize, step: usize, layer_count: usize) -> usize {
    if sweep.is_multiple_of(2) { step } else { layer_count - 1 - step }
}

struct Layout {
    /// The boxes, then the waypoints.
    items: Vec<Item>,
    /// The items of each layer, in their order across.
    layers: Vec<Vec<usize>>,
}

impl Layout {
    fn add_item(&mut self, extent: Extent, layer: usize) -> usize {
        let id = self.items.len();
        self.items.push(Item { extent, layer, ..Item::default() });
        self.layers[layer].push(id);
        id
    }

    fn join(&mut self, earlier: usize, later: usize) {
        self.items[earlier].later.push(later);
        self.items[later].earlier.push(earlier);
    }

    fn add_link(&mut self, link: &Link) -> Chain {
        let is_backward = self.items[link.from].layer > self.items[link.to].layer;
        let (first, last) = if is_backward { (link.to, link.from) } else { (link.from, link.to) };
        let crossed = self.items[first].layer + 1..self.items[last].layer;
        let waypoints = self.items.len()..self.items.len() + crossed.len();
        // Near the middle, in a layer that has no boxes.
        let labelled = waypoints.start + crossed.len() / 4 * 2;
        let mut previous = first;
        for layer in crossed {
            let extent = if self.items.len() == labelled { link.label } else { Extent::default() };
            let waypoint = self.add_item(extent, layer);
            self.join(previous, waypoint);
            previous = waypoint;
        }
        self.join(previous, last);
        Chain { is_backward, waypoints, labelled }
    }

    /// Sorts each layer by where its items' neighbours are, back and forth, and keeps the order with fewest crossings.
    fn reduce_crossings(&mut self) {
        // Means are compared in thousandths.
        const SCALE: usize = 1000;
        let mut places = vec![0; self.items.len()];
        for layer in &self.layers {
            record_places(layer, &mut places);
        }
        let mut best_layers = self.layers.clone();
        let mut fewest_crossings = usize::MAX;
        for sweep in 0..ORDERING_SWEEPS {
            for step in 0..self.layers.len() {
                let index = layer_at(sweep, step, self.layers.len());
                self.layers[index].sort_by_cached_key(|&id| {
                    let item = &self.items[id];
                    let neighbours = if sweep.is_multiple_of(2) { &item.earlier } else { &item.later };
                    if neighbours.is_empty() {
                        return places[id] * SCALE;
                    }
                    neighbours.iter().map(|&other| places[other] * SCALE).sum::<usize>() / neighbours.len()
                });
                record_places(&self.layers[index], &mut places);
            }
            let crossings = self.layers.iter().map(|layer| self.crossings_after(layer, &places)).sum();
            if crossings < fewest_crossings {
                fewest_crossings = crossings;
                best_layers.clone_from(&self.layers);
            }
        }
        self.layers = best_layers;
    }

    /// How often the links from a layer to the next cross each other.
    fn crossings_after(&self, layer: &[usize], places: &[usize]) -> usize {
        let mut sorted_ends = Vec::new();
        let mut count = 0;
        for &item in layer {
            let mut ends: Vec<usize> = self.items[item].later.iter().map(|&next| places[next]).collect();
            ends.sort_unstable();
            for end in ends {
                let at = sorted_ends.partition_point(|&other| other <= end);
                count += sorted_ends.len() - at;
                sorted_ends.insert(at, end);
            }
        }
        count
    }

    /// Moves every item towards the median of its neighbours, again and again.
    fn spread_across(&mut self) {
        for sweep in 0..SPACING_SWEEPS {
            for step in 0..self.layers.len() {
                let layer = &self.layers[layer_at(sweep, step, self.layers.len())];
                // In the first sweep, later layers have no positions yet.
                let wanted = |&id: &usize| (self.median_of_neighbours(id, sweep > 0), self.items[id].extent);
                let wanted: Vec<(f64, Extent)> = layer.iter().map(wanted).collect();
                for (&id, across) in layer.iter().zip(nearest_without_overlap(&wanted)) {
                    self.items[id].position.across = across;
                }
            }
        }
    }

    fn median_of_neighbours(&self, id: usize, counts_later: bool) -> f64 {
        let item = &self.items[id];
        let later = if counts_later { &item.later[..] } else { &[] };
        let neighbours = item.earlier.iter().chain(later);
        let mut positions: Vec<f64> = neighbours.map(|&other| self.items[other].position.across).collect();
        positions.sort_by(f64::total_cmp);
        match positions.len() {
            0 => item.position.across,
            count => (positions[(count - 1) / 2] + positions[count / 2]) / 2.0,
        }
    }

    /// Lines an arrow's waypoints up in as few straight runs as their neighbours allow. It starts level with whichever
    /// of its boxes has fewer arrows on that side.
    fn straighten(&mut self, waypoints: Range<usize>) {
        let first_box = &self.items[self.items[waypoints.start].earlier[0]];
        let last_box = &self.items[self.items[waypoints.end - 1].later[0]];
        let anchor = if last_box.earlier.len() <= first_box.later.len() { last_box } else { first_box };
        let mut level = anchor.position.across;
        let mut start = waypoints.start;
        while start < waypoints.end {
            let (mut low, mut high) = self.free_range(start);
            let mut end = start + 1;
            while end < waypoints.end {
                let (next_low, next_high) = self.free_range(end);
                if next_low > high || next_high < low {
                    break;
                }
                low = low.max(next_low);
                high = high.min(next_high);
                end += 1;
            }
            level = level.max(low).min(high);
            for item in &mut self.items[start..end] {
                item.position.across = level;
            }
            start = end;
        }
    }

    /// The lowest and the highest position across that the item's neighbours in its layer leave it.
    fn free_range(&self, id: usize) -> (f64, f64) {
        let Item { extent, layer, .. } = &self.items[id];
        let layer = &self.layers[*layer];
        let place = layer.iter().position(|&other| other == id).expect("an item is in its layer");
        let before = layer[..place].last().map(|&other| &self.items[other]);
        let after = layer.get(place + 1).map(|&other| &self.items[other]);
        let low =
            before.map_or(f64::MIN, |other| other.position.across + other.extent.after + extent.before + TIGHT_GAP);
        let high =
            after.map_or(f64::MAX, |other| other.position.across - other.extent.before - extent.after - TIGHT_GAP);
        (low, high)
    }

    /// Shifts everything so that it starts at 0 across, and gives the breadth.
    fn move_to_edge(&mut self) -> f64 {
        let starts = self.items.iter().map(|item| item.position.across - item.extent.before);
        let edge = starts.fold(f64::INFINITY, f64::min);
        for item in &mut self.items {
            item.position.across -= edge;
        }
        self.items.iter().map(|item| item.position.across + item.extent.after).fold(0.0, f64::max)
    }

    /// Places the layers, and gives the length. Layers stand further apart where arrows have far to swerve.
    fn spread_along(&mut self) -> f64 {
        let mut end = 0.0;
        for (index, layer) in self.layers.iter().enumerate() {
            let mut widest_swerve: f64 = 0.0;
            let mut layer_length: f64 = 0.0;
            for item in layer.iter().map(|&id| &self.items[id]) {
                layer_length = layer_length.max(item.extent.along);
                for &earlier in &item.earlier {
                    let swerve = (self.items[earlier].position.across - item.position.across).abs();
                    widest_swerve = widest_swerve.max(swerve);
                }
            }
            let gap = if index == 0 { 0.0 } else { (LAYER_GAP + widest_swerve / 5.0).min(MAX_LAYER_GAP) };
            for &id in layer {
                let position = &mut self.items[id].position;
                position.along = end + gap + layer_length / 2.0;
                position.layer_length = layer_length;
            }
            end += gap + layer_length;
        }
        end
    }
}

fn record_places(layer: &[usize], places: &mut [usize]) {
    for (place, &id) in layer.iter().enumerate() {
        places[id] = place;
    }
}

/// Neighbours that touch, and so move together.
struct Block {
    /// The sum of the shifts that its items want.
    total_shift: f64,
    count: usize,
}

impl Block {
    fn shift(&self) -> f64 {
        self.total_shift / self.count as f64
    }
}

/// The positions nearest to the wanted ones that keep the order and do not overlap.
///
/// The items are packed tight, and each is then shifted. Neighbours that would collide share the mean of their shifts.
fn nearest_without_overlap(wanted: &[(f64, Extent)]) -> Vec<f64> {
    let mut packed = Vec::new();
    let mut blocks: Vec<Block> = Vec::new();
    let mut end = 0.0;
    for (position, extent) in wanted {
        packed.push(end + extent.before);
        let mut block = Block { total_shift: position - end - extent.before, count: 1 };
        end += extent.before + extent.after + NEIGHBOUR_GAP;
        while let Some(previous) = blocks.pop_if(|previous| previous.shift() > block.shift()) {
            block.total_shift += previous.total_shift;
            block.count += previous.count;
        }
        blocks.push(block);
    }
    let shifts = blocks.iter().flat_map(|block| std::iter::repeat_n(block.shift(), block.count));
    shifts.zip(packed).map(|(shift, position)| shift + position).collect()
}
