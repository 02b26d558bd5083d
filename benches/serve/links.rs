//! What a link spares, and what it costs.

use std::net::TcpListener;
use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::delivery::round_trips;
use crate::server::Server;
use crate::workloads::{LOGIN, Workload};
use crate::{medians, seconds, wire};

const AT_ONCE: [&str; 2] = ["--lateness=0s", "--clock=event"];

fn site(flags: &[&str]) -> Server {
    Server::start(&[&["--name=site"], flags].concat())
}

fn centre(site: &str, flags: &[&str]) -> Server {
    Server::start(&[&["--name=centre", "--link", site], flags].concat())
}

fn link_of(server: &Server) -> Value {
    server.connect().ask("GET /v1/status", &[], "").json()["links"][0].take()
}

fn wait_until(mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < Duration::from_secs(120), "the link is stuck");
        sleep(Duration::from_millis(5));
    }
}

/// A centre whose link is to `relay` waits for this, which then passes its connection on to the site.
fn relay_once(relay: &TcpListener, site: &Server) {
    let (near, far) = (relay.accept().unwrap().0, wire::connect(&site.http));
    near.set_nodelay(true).unwrap();
    for (mut from, mut to) in [(near.try_clone().unwrap(), far.try_clone().unwrap()), (far, near)] {
        std::thread::spawn(move || std::io::copy(&mut from, &mut to));
    }
}

fn ticks(count: usize, symbols: usize) -> String {
    let mut random = fastrand::Rng::with_seed(1);
    let tick = |n| {
        let (time, symbol, price) =
            (1_700_000_000_000 + n, random.usize(..symbols), f64::from(random.u32(..100_000)) / 100.0);
        format!(
            "{{\"type\":\"Tick\",\"time\":{time},\"symbol\":\"S{symbol:04}\",\"price\":{price:.2},\"size\":{}}}\n",
            random.u16(..)
        )
    };
    (0..count).map(tick).collect()
}

/// A relay counts all that the centre's connection carries, in both directions.
pub fn bytes() {
    const EVENTS: usize = 1_000_000;
    let (site, lines) = (site(&AT_ONCE), ticks(EVENTS, 100));
    let relay = TcpListener::bind("127.0.0.1:0").unwrap();
    let centre =
        centre(&relay.local_addr().unwrap().to_string(), &["-e", "rule Seen { match Tick(symbol == 'S0007') }"]);
    let (near, far) = (relay.accept().unwrap().0, wire::connect(&site.http));
    let crossed: u64 = std::thread::scope(|scope| {
        let copies = [(&near, &far), (&far, &near)]
            .map(|(mut from, mut to)| scope.spawn(move || std::io::copy(&mut from, &mut to)));
        site.pour(&lines);
        wait_until(|| {
            ["events", "spared_events"]
                .map(|count| link_of(&centre)["taken"][count].as_u64().unwrap())
                .iter()
                .sum::<u64>()
                == EVENTS as u64
        });
        _ = (near.shutdown(std::net::Shutdown::Read), far.shutdown(std::net::Shutdown::Read));
        copies.map(|copy| copy.join().unwrap().unwrap()).iter().sum()
    });
    let wanted = centre.total("cantab_events_accepted_total") as f64 / EVENTS as f64;
    println!(
        "  {:.2}% of the events were wanted; crossed / published = {:.2}% in bytes",
        100.0 * wanted,
        100.0 * crossed as f64 / lines.len() as f64
    );
}

/// The subscriptions are made while the site is away, so that none of the work is done beforehand.
pub fn interest() {
    const SUBSCRIPTIONS: usize = 10_000;
    for symbols in [1_000, SUBSCRIPTIONS] {
        let [making, sending, one_more] = medians(|| {
            let (site, relay) = (site(&AT_ONCE), TcpListener::bind("127.0.0.1:0").unwrap());
            let centre = centre(&relay.local_addr().unwrap().to_string(), &[]);
            let (mut connection, mut random) = (centre.connect(), fastrand::Rng::with_seed(1));
            let mut subscribe = |at: usize, connection: &mut wire::Connection| {
                let low = random.u32(..990);
                let terms = format!(
                    r#"{{"type":"Tick","where":"symbol == 'S{:04}' and price >= {low} and price < {}"}}"#,
                    at % symbols,
                    low + 10
                );
                connection.ask(&format!("PUT /v1/subscriptions/s{at}"), &[], terms).expect(201, "");
            };
            let in_force = |at: usize, connection: &mut wire::Connection| {
                connection.ask(&format!("GET /v1/subscriptions/s{at}"), &[], "").expect(200, r#""in_force":true"#);
            };
            let making = seconds(|| (0..SUBSCRIPTIONS).for_each(|at| subscribe(at, &mut connection)));
            let sending = seconds(|| {
                relay_once(&relay, &site);
                wait_until(|| link_of(&centre)["taken"]["filters"][0].is_object());
                in_force(SUBSCRIPTIONS - 1, &mut connection);
            });
            sleep(Duration::from_secs(1));
            let one_more = seconds(|| {
                subscribe(SUBSCRIPTIONS, &mut connection);
                in_force(SUBSCRIPTIONS, &mut connection);
            });
            [making, sending, one_more]
        });
        println!(
            "  10,000 over {symbols} symbols: made in {making:.2} s, in force upstream in {sending:.2} s, and one more in {one_more:.2} s"
        );
        println!("  in force / made = {:.2}", sending / making);
    }
}

/// The centre runs the same rule each time, and a subscription there wants every event.
pub fn rate() {
    const EVENTS: usize = 2_000_000;
    let lines: String = Workload::Login.records().take(EVENTS).map(|record| record.json() + "\n").collect();
    let flags = [&AT_ONCE[..], &["-e", LOGIN]].concat();
    let has_all = |centre: &Server| wait_until(|| centre.total("cantab_events_accepted_total") == EVENTS);
    let want_all = |server: &Server| _ = server.connect().ask("PUT /v1/subscriptions/all", &[], "").expect(201, "");
    let [tcp, catching_up, live] = medians(|| {
        let direct = Server::start(&flags);
        want_all(&direct);
        let tcp = seconds(|| direct.pour(&lines));
        drop(direct);

        let [catching_up, live] = [false, true].map(|is_live| {
            let (site, relay) = (site(&AT_ONCE), TcpListener::bind("127.0.0.1:0").unwrap());
            let centre = centre(&relay.local_addr().unwrap().to_string(), &flags);
            want_all(&centre);
            if !is_live {
                site.pour(&lines);
            }
            seconds(|| {
                relay_once(&relay, &site);
                if is_live {
                    site.pour(&lines);
                }
                has_all(&centre);
            })
        });
        [tcp, catching_up, live]
    });
    let [tcp, catching_up, live] = [tcp, catching_up, live].map(|took| EVENTS as f64 / took / 1e6);
    println!(
        "  million events a second: {tcp:.2} by TCP, {catching_up:.2} from a site's log, {live:.2} by TCP to a site and on"
    );
    println!(
        "  link / TCP = {:.2}, and {:.2} while the site takes them in on the same cores",
        catching_up / tcp,
        live / tcp
    );
}

/// From publishing at a site to a subscriber's getting the event there, and one link away.
pub fn latency() {
    for rate in [1_000, 20_000] {
        let [there, one_hop] = medians(|| {
            let (alone, site) = (site(&[]), site(&[]));
            let there = round_trips(&wire::connect(&alone.tcp), alone.connect().stream("type=Ping", &[]), rate);
            let centre = centre(&site.http, &[]);
            wait_until(|| link_of(&centre)["state"] == "up");
            [there, round_trips(&wire::connect(&site.tcp), centre.connect().stream("type=Ping", &[]), rate)]
        });
        println!("  99th percentile at {rate} events a second: {there:.0} µs at the site, {one_hop:.0} µs a link away");
        println!("  a hop adds {:.0} µs; a link away / at the site = {:.2}", one_hop - there, one_hop / there);
    }
}
