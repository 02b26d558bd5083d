//! Pairs of rules that should cost about the same.

use super::{LOGIN, ORDERS, Workload};

/// Two rules on one stream, of which the harder may cost at most so many times the easier.
pub struct FlatCost {
    pub name: &'static str,
    pub workload: Workload,
    pub hard: String,
    pub easy: String,
    pub most: f64,
}

pub fn exploding(window: &str) -> String {
    format!("rule R {{ match A -> B -> C -> D within {window} select any report all }}")
}

pub fn distinct(window: &str) -> String {
    format!("rule R {{ match c: any+ within {window} where distinct(c.reading) > 99999 }}")
}

pub fn flat_costs() -> Vec<FlatCost> {
    let rule = |pattern: &str| format!("rule R {{ match {pattern} }}");
    let for_user = |user| {
        let test = format!("(user == \"user{user:05}\")");
        format!("rule R{user} {{ match LoginFailed{test}{{3}} -> LoginOk{test} within 60001ms report each }}\n")
    };
    let wildcards = |count: usize| {
        let patterns: Vec<String> =
            (0..count).map(|number| format!("'*{}{number}*'", ["fox-", "Rome-"][number % 2])).collect();
        rule(&format!("any(agent ilike [{}]) -> Never within 1ms", patterns.join(", ")))
    };
    let unkeyed = rule("o: OrderPlaced -> not PaymentReceived(order_id == o.order_id) for 900001ms");
    [
        (
            "`select any`: a window of 4 s, against 40 ms",
            Workload::Explode,
            exploding("4000ms"),
            exploding("40ms"),
            1.5,
        ),
        ("`distinct` over a sliding 100 s, against 1 s", Workload::Explode, distinct("100s"), distinct("1s"), 2.0),
        (
            "`A{5000} -> D`, against `A{5} -> D`",
            Workload::Explode,
            rule("A{5000} -> D within 100s"),
            rule("A{5} -> D within 100s"),
            2.0,
        ),
        (
            "attempts that never end, against a window of 40 ms",
            Workload::Explode,
            rule("A -> B -> D"),
            rule("A -> B -> D within 40ms"),
            3.0,
        ),
        ("`order_id == o.order_id`, against `by order_id`", Workload::Orders, unkeyed, ORDERS.into(), 2.0),
        ("`ilike` 10,000 wildcards, against 10", Workload::Login, wildcards(10_000), wildcards(10), 2.0),
        (
            "10,000 rules, one a user, against `by user`",
            Workload::Login,
            (0..10_000).map(for_user).collect(),
            LOGIN.into(),
            3.0,
        ),
    ]
    .map(|(name, workload, hard, easy, most)| FlatCost { name, workload, hard, easy, most })
    .into()
}

/// The two rules of each of these have different detections.
pub fn flat_costs_of_unlike_rules() -> Vec<FlatCost> {
    let own_terms = "rule R by order_id { match o: OrderPlaced -> not PaymentReceived for (900 + o.amount / 1000) }";
    let totals = |period| format!("rule R by symbol {{ match t: Tick+ per {period} emit total: sum(t.volume) }}");
    [
        (
            "a limit that each order sets, against a constant one",
            Workload::Orders,
            own_terms.into(),
            ORDERS.into(),
            2.0,
        ),
        ("`per 1h` with a sum, against `per 1m`", Workload::Ticks, totals("1h"), totals("1m"), 1.5),
    ]
    .map(|(name, workload, hard, easy, most)| FlatCost { name, workload, hard, easy, most })
    .into()
}

/// Each would cost ten or a hundred times as much in the longer window, if its attempts moved one by one.
pub fn crowded_shapes() -> Vec<FlatCost> {
    let shapes = [
        "A+ -> wait 100ms within SPAN",
        "A+ -> not D for 1s within SPAN",
        "A+ -> not E -> D within SPAN",
        "(A+ & B) -> D within SPAN",
        "(A -> B)+ -> D within SPAN",
        "A+ -> A(reading > 5)+ -> D within SPAN",
        "a: A+ within SPAN where max(a.time) - min(a.time) > 4000",
        "a: A+ within SPAN where count(a) > distinct(a.trace)",
        "a: A+ within SPAN where last(a.reading) > first(a.reading) + 200000",
        "a: A+ within SPAN where first(a.type) != last(a.type)",
        "a: A -> B(reading > a.reading + 200000) within SPAN",
        "any -> any(time > prev.time)+ -> D within SPAN select strict",
        "any+ -> any+ -> any(reading < 0) within SPAN select strict",
    ];
    let pair = |shape: &'static str| {
        let [hard, easy] = ["20s", "2s"].map(|span| format!("rule R {{ match {} }}", shape.replace("SPAN", span)));
        FlatCost { name: shape, workload: Workload::Explode, hard, easy, most: 2.0 }
    };
    shapes.map(pair).into()
}
