//! Seeded streams of events, and the rules that the benchmarks run on them.

pub mod pairs;
pub mod process;

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use fastrand::Rng;

/// Milliseconds since the epoch.
pub const START: u64 = 1_750_000_000_000;

pub const LOGIN: &str = "rule Login by user { match LoginFailed{3} -> LoginOk within 60001ms report each }";
const ORDERS: &str = "rule Unpaid by order_id { match OrderPlaced -> not PaymentReceived for 900001ms }";
pub const TICKS: &str = "rule Reversal by symbol {
  match a: Tick(volume > 9000) -> Tick(price > a.price) -> Tick(price < a.price) within 10001ms
  report each
}";

pub const EVERYDAY: [(Workload, &str); 3] =
    [(Workload::Login, LOGIN), (Workload::Orders, ORDERS), (Workload::Ticks, TICKS)];

#[derive(Clone, Copy, PartialEq)]
pub enum Workload {
    Login,
    Orders,
    Ticks,
    Explode,
    Process,
}

pub struct Record {
    pub kind: &'static str,
    pub millis: u64,
    /// Each name, its value, and whether that is text.
    fields: Vec<(&'static str, String, bool)>,
}

impl Record {
    fn new(kind: &'static str, millis: u64) -> Record {
        Record { kind, millis, fields: Vec::new() }
    }

    fn text(mut self, name: &'static str, value: impl Into<String>) -> Record {
        self.fields.push((name, value.into(), true));
        self
    }

    fn number(mut self, name: &'static str, value: u64) -> Record {
        self.fields.push((name, value.to_string(), false));
        self
    }

    fn one_of(self, name: &'static str, values: &[&str], random: &mut Rng) -> Record {
        self.text(name, values[random.usize(..values.len())])
    }

    pub fn fields(&self) -> impl Iterator<Item = (&str, &str, bool)> {
        self.fields.iter().map(|(name, value, is_text)| (*name, value.as_str(), *is_text))
    }

    pub fn json(&self) -> String {
        let mut line = format!(r#"{{"type":"{}","time":{}"#, self.kind, self.millis);
        for (name, value, is_text) in self.fields() {
            let quote = if is_text { "\"" } else { "" };
            line.extend([",\"", name, "\":", quote, value, quote]);
        }
        line + "}"
    }
}

const COUNTRIES: [&str; 6] = ["GB", "NL", "KE", "MX", "KR", "AU"];

impl Workload {
    pub fn name(self) -> &'static str {
        ["login", "orders", "ticks", "explode", "process"][self as usize]
    }

    /// An endless stream, the same every time. No event falls on a rule's deadline, where engines differ.
    pub fn records(self) -> Box<dyn Iterator<Item = Record>> {
        let random = Rng::with_seed(self as u64 + 1);
        match self {
            Workload::Login => Box::new(logins(random)),
            Workload::Orders => Box::new(orders(random)),
            Workload::Ticks => Box::new(ticks(random)),
            Workload::Explode => Box::new(explosion(random)),
            Workload::Process => Box::new(process::starts(random)),
        }
    }
}

/// 500 events a second from 10,000 users. A fifth are failures, and a quarter successes.
fn logins(mut random: Rng) -> impl Iterator<Item = Record> {
    (START..).step_by(2).map(move |millis| {
        let kind = match random.u8(..20) {
            0..4 => "LoginFailed",
            4..9 => "LoginOk",
            9..11 => "Logout",
            _ => "PageView",
        };
        Record::new(kind, millis)
            .text("user", format!("user{:05}", random.u16(..10_000)))
            .text("ip", format!("10.{}.{}.{}", random.u8(..), random.u8(..), random.u8(..)))
            .one_of("country", &COUNTRIES, &mut random)
            .one_of("agent", &["Firefox/140.0", "Chrome/138.0", "Safari/18.5", "curl/8.14.1"], &mut random)
            .number("latency_ms", random.u64(5..900))
    })
}

/// 1,000 events a second, a third of them orders. 97% are paid 5 to 14 minutes later, 1% after 16
/// minutes and 2% never, so about 195,000 wait at once.
fn orders(mut random: Rng) -> impl Iterator<Item = Record> {
    let mut payments = BinaryHeap::new();
    (0..).map(move |slot: u64| {
        let (kind, order) = match payments.peek() {
            _ if slot.is_multiple_of(3) => {
                let delay = match random.u8(..100) {
                    0 => Some(960_000),
                    1 | 2 => None,
                    _ => Some(random.u64(300_000..840_000)),
                };
                payments.extend(delay.map(|delay| Reverse((slot + delay, slot / 3))));
                ("OrderPlaced", slot / 3)
            }
            Some(&Reverse((due, order))) if due <= slot => {
                payments.pop();
                ("PaymentReceived", order)
            }
            _ => ("OrderShipped", (slot / 3).saturating_sub(random.u64(320_000..400_000))),
        };
        Record::new(kind, START + slot)
            .text("order_id", format!("ord-{order:08}"))
            .text("customer", format!("cust{:07}", random.u32(..1_000_000)))
            .number("amount", random.u64(100..50_000))
            .one_of("country", &COUNTRIES, &mut random)
            .one_of("channel", &["web", "phone", "android", "shop"], &mut random)
    })
}

/// 500 trades a second in 500 symbols, whose prices walk at random.
fn ticks(mut random: Rng) -> impl Iterator<Item = Record> {
    let mut prices: Vec<u64> = (0..500).map(|_| random.u64(5_000..50_000)).collect();
    (0..).map(move |trade: u64| {
        let symbol = random.usize(..prices.len());
        prices[symbol] = prices[symbol].saturating_add_signed(random.i64(-10..=10));
        Record::new("Tick", START + 2 * trade)
            .text("symbol", format!("SYM{symbol:03}"))
            .number("price", prices[symbol])
            .number("volume", random.u64(1..=10_000))
            .one_of("venue", &["XLON", "XAMS", "XPAR", "XETR"], &mut random)
            .one_of("side", &["buy", "sell"], &mut random)
            .text("currency", "EUR")
            .number("trade_id", 100_000_000 + trade)
    })
}

/// 1,000 events a second of the types A, B and C, and never the D that its rules wait for.
fn explosion(mut random: Rng) -> impl Iterator<Item = Record> {
    (START..).map(move |millis| {
        Record::new(["A", "B", "C"][random.usize(..3)], millis)
            .text("host", format!("sensor-{:03}.plant.example", random.u16(..1_000)))
            .number("reading", random.u64(..100_000))
            .one_of("country", &COUNTRIES, &mut random)
            .text("trace", format!("{:032x}", random.u128(..)))
    })
}
