//! Places boxes and arrows in layers, after Sugiyama. Arrows run *along*, and each layer lies *across*.
//!
//! Boxes take the even layers. An arrow has a stop in every layer that it crosses, and one of those
//! stops makes room for its label.

use std::ops::Range;

const LAYER_GAP: f64 = 26.0;
const NEIGHBOUR_GAP: f64 = 28.0;
/// How near an arrow may pass for the sake of running straight.
const TIGHT_GAP: f64 = 14.0;
const SWEEPS: usize = 24;

/// The room that something needs: its length, and how far it reaches to each side of its centre line.
#[derive(Clone, Copy, Debug, Default)]
pub struct Room {
    pub along: f64,
    pub before: f64,
    pub after: f64,
}

/// Where something was put: its centre, and the length of its layer.
#[derive(Clone, Copy, Debug, Default)]
pub struct Spot {
    pub along: f64,
    pub across: f64,
    pub layer_length: f64,
}

pub struct Link {
    pub from: usize,
    pub to: usize,
    pub label: Room,
}

pub struct Route {
    /// It runs against the layers, so `stops` go from its head to its tail.
    pub backward: bool,
    pub stops: Vec<Spot>,
    pub label: Spot,
}

pub struct Placement {
    pub boxes: Vec<Spot>,
    pub routes: Vec<Route>,
    pub length: f64,
    pub breadth: f64,
}

#[derive(Default)]
struct Item {
    room: Room,
    layer: usize,
    spot: Spot,
    /// In the layer before, and in the layer after.
    neighbours: [Vec<usize>; 2],
}

/// No link may join a box to itself.
pub fn place(boxes: &[Room], links: &[Link]) -> Placement {
    let ranks = ranks(boxes.len(), links);
    let mut items: Vec<Item> =
        boxes.iter().zip(&ranks).map(|(&room, rank)| Item { room, layer: 2 * rank, ..Item::default() }).collect();
    let mut layers = vec![Vec::new(); 2 * ranks.iter().max().unwrap_or(&0) + 1];
    ranks.iter().enumerate().for_each(|(index, rank)| layers[2 * rank].push(index));
    let mut chains = Vec::new();
    for link in links {
        let backward = ranks[link.from] > ranks[link.to];
        let (first, last) = if backward { (link.to, link.from) } else { (link.from, link.to) };
        let crossed = 2 * ranks[first] + 1..2 * ranks[last];
        let stops = items.len()..items.len() + crossed.len();
        let labelled = stops.start + crossed.len() / 4 * 2;
        for (layer, stop) in crossed.zip(stops.clone()) {
            layers[layer].push(stop);
            let room = if stop == labelled { link.label } else { Room::default() };
            items.push(Item { room, layer, ..Item::default() });
        }
        for (earlier, later) in [first].into_iter().chain(stops.clone()).zip(stops.clone().chain([last])) {
            items[earlier].neighbours[1].push(later);
            items[later].neighbours[0].push(earlier);
        }
        chains.push((backward, stops, labelled));
    }
    untangle(&mut layers, &items);
    spread_across(&layers, &mut items);
    chains.iter().for_each(|(_, stops, _)| straighten(stops.clone(), &layers, &mut items));
    let least = items.iter().map(|item| item.spot.across - item.room.before).fold(f64::INFINITY, f64::min);
    items.iter_mut().for_each(|item| item.spot.across -= least);
    let breadth = items.iter().map(|item| item.spot.across + item.room.after).fold(0.0, f64::max);
    let length = spread_along(&layers, &mut items);
    let route = |(backward, stops, labelled): (_, Range<usize>, usize)| Route {
        backward,
        stops: items[stops].iter().map(|item| item.spot).collect(),
        label: items[labelled].spot,
    };
    let boxes = items[..boxes.len()].iter().map(|item| item.spot).collect();
    Placement { boxes, routes: chains.into_iter().map(route).collect(), length, breadth }
}

/// Each box's rank is past those of the boxes that lead to it, not counting links that close a cycle.
fn ranks(count: usize, links: &[Link]) -> Vec<usize> {
    fn visit(at: usize, links: &[Link], seen: &mut [bool], finished: &mut Vec<usize>) {
        if !std::mem::replace(&mut seen[at], true) {
            links.iter().filter(|link| link.from == at).for_each(|link| visit(link.to, links, seen, finished));
            finished.push(at);
        }
    }
    let (mut seen, mut finished) = (vec![false; count], Vec::new());
    (0..count).for_each(|at| visit(at, links, &mut seen, &mut finished));
    let mut ranks = vec![0; count];
    let mut is_ranked = vec![false; count];
    let other_end = |link: &Link, at| [(link.from, link.to), (link.to, link.from)].into_iter().find(|end| end.0 == at);
    for &at in finished.iter().rev() {
        let earlier = links.iter().filter_map(|link| other_end(link, at)).filter(|end| is_ranked[end.1]);
        ranks[at] = earlier.map(|end| ranks[end.1] + 1).max().unwrap_or(0);
        is_ranked[at] = true;
    }
    // A box that nothing leads to moves up to the first that it leads to.
    for at in (0..count).filter(|&at| links.iter().all(|link| link.to != at)) {
        ranks[at] = links.iter().filter(|link| link.from == at).map(|link| ranks[link.to] - 1).min().unwrap_or(0);
    }
    ranks
}

/// Sorts each layer by where its items' neighbours are, back and forth, and keeps the order with fewest crossings.
fn untangle(layers: &mut Vec<Vec<usize>>, items: &[Item]) {
    let mut places = vec![0; items.len()];
    let number = |layer: &[usize], places: &mut [usize]| (0..).zip(layer).for_each(|(place, &it)| places[it] = place);
    layers.iter().for_each(|layer| number(layer, &mut places));
    let mut best = (usize::MAX, layers.clone());
    for side in [0, 1].into_iter().cycle().take(8) {
        for step in 0..layers.len() {
            let index = if side == 0 { step } else { layers.len() - 1 - step };
            let centre = |&item: &usize| match &items[item].neighbours[side][..] {
                [] => places[item] * 1000,
                some => some.iter().map(|&neighbour| places[neighbour] * 1000).sum::<usize>() / some.len(),
            };
            layers[index].sort_by_cached_key(centre);
            number(&layers[index], &mut places);
        }
        let crossings = layers.iter().map(|layer| crossings(layer, items, &places)).sum();
        if crossings < best.0 {
            best = (crossings, layers.clone());
        }
    }
    *layers = best.1;
}

fn crossings(layer: &[usize], items: &[Item], places: &[usize]) -> usize {
    let (mut ends, mut count) = (Vec::new(), 0);
    for &item in layer {
        let mut own: Vec<usize> = items[item].neighbours[1].iter().map(|&next| places[next]).collect();
        own.sort_unstable();
        for end in own {
            let at = ends.partition_point(|&other| other <= end);
            count += ends.len() - at;
            ends.insert(at, end);
        }
    }
    count
}

/// Moves every item towards the middle one of its neighbours, again and again.
fn spread_across(layers: &[Vec<usize>], items: &mut [Item]) {
    for sweep in 0..SWEEPS {
        for step in 0..layers.len() {
            let layer = &layers[if sweep % 2 == 0 { step } else { layers.len() - 1 - step }];
            let wish = |item: &Item| {
                let [earlier, later] = &item.neighbours;
                let near = earlier.iter().chain(later.iter().filter(|_| sweep > 0));
                let mut near: Vec<f64> = near.map(|&other| items[other].spot.across).collect();
                near.sort_by(f64::total_cmp);
                match near.len() {
                    0 => item.spot.across,
                    count => (near[(count - 1) / 2] + near[count / 2]) / 2.0,
                }
            };
            let wishes: Vec<(f64, Room)> = layer.iter().map(|&item| (wish(&items[item]), items[item].room)).collect();
            layer.iter().zip(nearest_apart(&wishes)).for_each(|(&item, across)| items[item].spot.across = across);
        }
    }
}

/// Lines an arrow's stops up in as few straight runs as their neighbours allow, level with a box where it can.
fn straighten(stops: Range<usize>, layers: &[Vec<usize>], items: &mut [Item]) {
    let free = |stop: usize, items: &[Item]| {
        let (Item { room, layer, .. }, at) = (&items[stop], |other: &usize| &items[*other]);
        let (before, after) = layers[*layer].split_at(layers[*layer].iter().position(|&it| it == stop).unwrap_or(0));
        let low = before.last().map(at).map_or(f64::MIN, |it| it.spot.across + it.room.after + room.before + TIGHT_GAP);
        let high = after.get(1).map(at).map_or(f64::MAX, |it| it.spot.across - it.room.before - room.after - TIGHT_GAP);
        (low, high)
    };
    let ends = [items[stops.start].neighbours[0][0], items[stops.end - 1].neighbours[1][0]];
    let has_fewer_arrows = usize::from(items[ends[1]].neighbours[0].len() <= items[ends[0]].neighbours[1].len());
    let (mut level, mut start) = (items[ends[has_fewer_arrows]].spot.across, stops.start);
    while start < stops.end {
        let ((mut low, mut high), mut end) = (free(start, items), start + 1);
        while let Some(next) = (end < stops.end).then(|| free(end, items)).filter(|it| it.0 <= high && low <= it.1) {
            (low, high, end) = (low.max(next.0), high.min(next.1), end + 1);
        }
        level = level.max(low).min(high);
        items[start..end].iter_mut().for_each(|item| item.spot.across = level);
        start = end;
    }
}

/// The positions nearest to the wishes that keep the order and do not overlap: neighbours that
/// would collide move as one block.
fn nearest_apart(wishes: &[(f64, Room)]) -> Vec<f64> {
    let mut offsets = Vec::new();
    let mut blocks: Vec<(f64, usize)> = Vec::new();
    let mut end = 0.0;
    for (wish, room) in wishes {
        offsets.push(end + room.before);
        let mut block = (wish - end - room.before, 1);
        end += room.before + room.after + NEIGHBOUR_GAP;
        while let Some((sum, count)) = blocks.pop_if(|last| last.0 / last.1 as f64 > block.0 / block.1 as f64) {
            block = (block.0 + sum, block.1 + count);
        }
        blocks.push(block);
    }
    let shifts = blocks.into_iter().flat_map(|(sum, count)| std::iter::repeat_n(sum / count as f64, count));
    shifts.zip(offsets).map(|(shift, offset)| shift + offset).collect()
}

/// Gives the length. Layers stand further apart where arrows have far to swerve.
fn spread_along(layers: &[Vec<usize>], items: &mut [Item]) -> f64 {
    let mut end = 0.0;
    for (index, layer) in layers.iter().enumerate() {
        let swerves = layer.iter().map(|&item| &items[item]).flat_map(|item| {
            item.neighbours[0].iter().map(|&earlier| (items[earlier].spot.across - item.spot.across).abs())
        });
        let gap = if index == 0 { 0.0 } else { (LAYER_GAP + swerves.fold(0.0, f64::max) / 5.0).min(120.0) };
        let layer_length = layer.iter().map(|&item| items[item].room.along).fold(0.0, f64::max);
        for &item in layer {
            items[item].spot = Spot { along: end + gap + layer_length / 2.0, layer_length, ..items[item].spot };
        }
        end += gap + layer_length;
    }
    end
}
