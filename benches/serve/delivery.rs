//! What subscriptions cost, and how soon subscribers hear.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use crate::server::Server;
use crate::{medians, percentile, seconds, wire};

/// Each event fits exactly one subscription, however many there are.
pub fn many_subscriptions() {
    const EVENTS: usize = 1_000_000;
    let setups = [(10, 10), (1000, 100)].map(|(symbols, bands)| {
        let (server, width) = (Server::start(&["--lateness=0s", "--clock=event", "--retain=64MiB"]), 1000 / bands);
        let mut connection = server.connect();
        for at in 0..symbols * bands {
            let (symbol, low) = (at / bands, at % bands * width);
            let terms = format!(
                r#"{{"type":"Tick","where":"symbol == 'S{symbol:03}' and price >= {low} and price < {}"}}"#,
                low + width
            );
            connection.ask(&format!("PUT /v1/subscriptions/s{at}"), &[], terms).expect(201, "");
        }
        let mut random = fastrand::Rng::with_seed(1);
        let tick = |_| {
            let (symbol, price) = (random.usize(..symbols), f64::from(random.u32(..100_000)) / 100.0);
            format!("{{\"type\":\"Tick\",\"time\":1700000000000,\"symbol\":\"S{symbol:03}\",\"price\":{price:.2}}}\n")
        };
        (server, (0..EVENTS).map(tick).collect::<String>())
    });
    let [few_wall, few_cpu, many_wall, many_cpu] = medians(|| {
        let [[a, b], [c, d]] = setups.each_ref().map(|(server, lines)| {
            let before = server.cpu_seconds();
            [seconds(|| server.pour(lines)), server.cpu_seconds() - before].map(|took| took * 1e9 / EVENTS as f64)
        });
        [a, b, c, d]
    });
    for (server, _) in &setups {
        assert_eq!(server.total("cantab_subscription_matched_total"), server.total("cantab_events_accepted_total"));
    }
    println!("  100: {few_wall:.0} ns an event, {few_cpu:.0} of CPU; 100,000: {many_wall:.0} ns, {many_cpu:.0} of CPU");
    println!("  100,000 / 100 = {:.2}, and {:.2} in CPU", many_wall / few_wall, many_cpu / few_cpu);
}

/// Each event leads to one detection.
pub fn latency() {
    let [echo, serve] = medians(|| {
        let echo = echo(20_000);
        let server = Server::start(&["--lateness=0s", "-e", "rule Pong { match Ping(n >= 0) emit n }"]);
        [echo, round_trips(&wire::connect(&server.tcp), server.connect().stream("type=Pong", &[]), 20_000)]
    });
    println!("  99th percentile at 20,000 events a second: {echo:.0} µs for an echo, {serve:.0} µs for a detection");
    println!("  detection / echo = {:.2}", serve / echo);
}

/// From publishing an event to a plain subscriber's getting it, with no flag about time.
pub fn publishing() {
    for rate in [1_000, 20_000] {
        publishing_at(rate);
    }
}

/// `rate` is in events a second.
fn publishing_at(rate: u32) {
    let [echo, sync, in_memory, on_disk] = medians(|| {
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let through = |flags: &[&str]| {
            let server = Server::start(&[&["-e", "rule Lost by n { match Ping -> not Pong for 1h }"], flags].concat());
            round_trips(&wire::connect(&server.tcp), server.connect().stream("type=Ping", &[]), rate)
        };
        [
            echo(rate),
            sync(folder.path()),
            through(&[]),
            through(&["--data", folder.path().join("data").to_str().unwrap()]),
        ]
    });
    println!("  99th percentile at {rate} events a second: {echo:.0} µs for an echo, {sync:.0} µs for an fsync,");
    println!("  {in_memory:.0} µs in memory, {on_disk:.0} µs on disk");
    println!("  in memory / echo = {:.2}", in_memory / echo);
    println!("  on disk / (five echoes and two fsyncs) = {:.2}", on_disk / (5.0 * echo + 2.0 * sync));
}

/// As [`round_trips`], through a thread that only sends back what it gets.
fn echo(rate: u32) -> f64 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let client = wire::connect(&listener.local_addr().unwrap().to_string());
    let (echoing, _) = listener.accept().unwrap();
    echoing.set_nodelay(true).unwrap();
    thread::spawn(move || std::io::copy(&mut &echoing, &mut &echoing));
    round_trips(&client, BufReader::new(&client), rate)
}

/// The 99th percentile of appending a line to a file and syncing that, in microseconds.
fn sync(folder: &Path) -> f64 {
    let mut file = File::create(folder.join("synced")).unwrap();
    let append = |_| 1e6 * seconds(|| file.write_all(&[b'x'; 100]).and_then(|()| file.sync_all()).unwrap());
    percentile((0..1_000).map(append).collect(), 0.99)
}

/// The 99th percentile, in microseconds.
pub fn round_trips(mut publisher: &TcpStream, answers: impl BufRead + Send, rate: u32) -> f64 {
    let events = 2 * rate;
    let apart = Duration::from_secs(1) / rate;
    thread::scope(|scope| {
        let heard = scope.spawn(|| answers.lines().take(events as usize).map(|_| Instant::now()).collect::<Vec<_>>());
        let started = Instant::now();
        let send = |n| {
            thread::sleep((started + apart * n).saturating_duration_since(Instant::now()));
            let sent = Instant::now();
            publisher.write_all(format!("{{\"type\":\"Ping\",\"n\":{n}}}\n").as_bytes()).unwrap();
            sent
        };
        let sent: Vec<Instant> = (0..events).map(send).collect();
        let trips = heard.join().unwrap().into_iter().zip(sent).map(|(heard, sent)| (heard - sent).as_secs_f64() * 1e6);
        percentile(trips.collect(), 0.99)
    })
}

/// The stalled subscriber wants every event, and each of the others one in fifty.
pub fn fan_out() {
    const READERS: usize = 999;
    const SHARDS: usize = 50;
    const ROUNDS: usize = 100;
    const IN_A_ROUND: usize = 10_000;
    let server = Server::start(&["--lateness=0s", "--clock=event", "--retain=16MiB"]);
    let (stalled, delivered) = (server.connect().stream("", &[]), AtomicUsize::new(0));
    let (mut resident, started) = (Vec::new(), Instant::now());
    thread::scope(|scope| {
        for shard in (0..READERS).map(|reader| reader % SHARDS) {
            let (mut stream, delivered) =
                (server.connect().stream(&format!("where=shard == {shard}"), &[]), &delivered);
            scope.spawn(move || {
                let mut line = String::new();
                for n in (shard..ROUNDS * IN_A_ROUND).step_by(SHARDS) {
                    line.clear();
                    stream.read_line(&mut line).unwrap();
                    assert_eq!(line.trim_end_matches(['}', '\n']).rsplit(':').next().unwrap().parse(), Ok(n));
                    delivered.fetch_add(1, Ordering::Relaxed);
                }
            });
        }
        for round in 0..ROUNDS {
            let line =
                |n| format!("{{\"type\":\"Reading\",\"time\":1700000000000,\"shard\":{},\"n\":{n}}}\n", n % SHARDS);
            server.pour(&(round * IN_A_ROUND..(round + 1) * IN_A_ROUND).map(line).collect::<String>());
            while delivered.load(Ordering::Relaxed) < (round + 1) * IN_A_ROUND / SHARDS * READERS {
                assert!(started.elapsed() < Duration::from_secs(300), "a subscriber is stuck");
                thread::sleep(Duration::from_millis(1));
            }
            resident.push(server.resident_mib());
        }
    });
    let (millions, took) = (delivered.into_inner() as f64 / 1e6, started.elapsed().as_secs_f64());
    assert!(stalled.lines().any(|line| line.unwrap().contains("sys.Gap")), "it was not stalled for long enough");
    let (early, late) = (resident[ROUNDS * 3 / 10], resident[ROUNDS - 1]);
    println!(
        "  999 subscribers got {millions:.0} million events in {took:.1} s, complete and in order; the stalled one, a gap"
    );
    println!("  {early:.0} MiB once the log was full, and {late:.0} MiB at the end; end / early = {:.2}", late / early);
}
