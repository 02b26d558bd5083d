//! Seeded streams of events, and rules for them.

use fastrand::Rng;
use serde_json::json;

pub const LOGIN: &str = "rule Login by user { match LoginFailed{3} -> LoginOk within 60s report each }\n";
pub const ORDERS: &str = "rule Unpaid by order_id { match OrderPlaced -> not PaymentReceived for 20s }\n";

/// It changes key twice, mixes timers with events, and ends in a rule with no key.
pub const CASCADE: &str = "
private rule Guessed by user { match LoginFailed{2} -> ok: LoginOk within 30s emit ok.country }
rule Abandoned by order_id { match o: OrderPlaced -> not PaymentReceived for 5s emit o.country, o.customer }
rule Hotspot by country { match a: Abandoned -> g: Guessed within 200ms emit a.customer, g.user }
rule Lull by customer { match h: Hotspot -> not Abandoned for 3s emit h.user }
rule Wave { match all: Lull+ for 1s emit users: list(all.user) }
";

/// JSON Lines in time order, with many ties.
pub fn events(count: usize) -> String {
    let mut rng = Rng::with_seed(7);
    let mut time = 1_700_000_000_000_u64;
    let mut orders = 0_u64;
    let mut text = String::new();
    for _ in 0..count {
        time += [0, 0, 0, 20][rng.usize(..4)];
        let user = format!("user{}", rng.u16(..400));
        let country = format!("country{}", rng.u8(..12));
        let event = match rng.u8(..10) {
            0..2 => json!({"type": "LoginFailed", "time": time, "user": user, "country": country}),
            2..4 => json!({"type": "LoginOk", "time": time, "user": user, "country": country}),
            4..6 => {
                orders += 1;
                json!({"type": "OrderPlaced", "time": time, "order_id": orders, "customer": user, "country": country})
            }
            6..9 => json!({"type": "PaymentReceived", "time": time, "order_id": orders.saturating_sub(rng.u64(..150))}),
            _ => json!({"type": "PageView", "time": time, "user": user}),
        };
        text += &format!("{event}\n");
    }
    text
}

/// Rules and events: those of the files that `CANTAB_RULES` and `CANTAB_EVENTS` name, or else all of the above. The
/// last event is a heartbeat that fires every timer.
pub fn chosen(count: usize) -> (String, String) {
    let read = |name| std::env::var(name).ok().map(|path| std::fs::read_to_string(path).unwrap());
    let rules = read("CANTAB_RULES").unwrap_or_else(|| [LOGIN, ORDERS, CASCADE].concat());
    let heartbeat = json!({"type": "sys.Heartbeat", "time": "2024-06-01T00:00:00Z"});
    (rules, format!("{}{heartbeat}\n", read("CANTAB_EVENTS").unwrap_or_else(|| events(count))))
}

/// Messages of `size` events each.
pub fn messages(events: &str, size: usize) -> Vec<String> {
    events.lines().collect::<Vec<_>>().chunks(size).map(|lines| lines.join("\n")).collect()
}
