//! Tables in the commands that read files. `tests/corpus/tables.toml` has what they mean.

use crate::support::Scratch;

const LIMITS: &str = "table Limits by customer { from 'limits.csv' }
    rule Over { match Charge(amount > Limits[customer].most) emit customer, Limits[customer].owner }";

fn charge(time: u32, customer: &str, amount: u32) -> String {
    format!("{{\"type\":\"Charge\",\"time\":{time},\"customer\":\"{customer}\",\"amount\":{amount}}}\n")
}

fn with_limits() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("rules/r.cep", LIMITS).write("rules/limits.csv", "customer,most,owner\nacme,100,Zoë\n");
    scratch.write("in.jsonl", charge(1, "acme", 100) + &charge(2, "acme", 101) + &charge(3, "other", 999));
    scratch
}

#[test]
fn a_file_gives_the_same_rows_however_it_was_saved() {
    let utf16: Vec<u8> =
        "\u{feff}customer\tmost\towner\r\nacme\t100\tZoë\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let files: [(&str, &[u8]); 8] = [
        ("limits.csv", "\u{feff}customer,most,owner\r\nacme,100,Zoë\r\n\r\n".as_bytes()),
        ("limits.csv", "customer;most;owner\nacme;100;Zoë".as_bytes()),
        ("limits.csv", "\"owner\",\"customer\",\"most\"\n\"Zoë\",\"acme\",\"100\"\n".as_bytes()),
        ("limits.csv", "customer, most, owner\nacme, 100, Zoë\n".as_bytes()),
        ("limits.tsv", &utf16),
        ("limits.jsonl", r#"{"customer":"acme","most":100,"owner":"Zoë"}"#.as_bytes()),
        (
            "limits.json",
            "[\n  {\n    \"customer\": \"acme\",\n    \"most\": 100, \"owner\": \"Zo\\u00eb\"\n  }\n]\n".as_bytes(),
        ),
        ("LIMITS.CSV", "customer,most,owner\racme,100,Zoë\r".as_bytes()),
    ];
    for (name, bytes) in files {
        let scratch = with_limits();
        scratch.write("rules/r.cep", LIMITS.replace("limits.csv", name)).write(&format!("rules/{name}"), bytes);
        let ran = scratch.run(&["run", "rules/r.cep", "in.jsonl", "--quiet"]);
        assert_eq!((&*ran.column("owner"), &*ran.stderr), ("Zoë", ""), "{}", String::from_utf8_lossy(bytes));
    }
}

#[test]
fn a_list_has_comments_and_its_networks_are_checked() {
    let scratch = Scratch::new();
    let rules = "table Bad by net { from 'bad.txt' } rule Hit { match A(cidr(ip, Bad)) emit ip }";
    let line = |ip: &str| format!("{{\"type\":\"A\",\"time\":1,\"ip\":\"{ip}\"}}\n");
    scratch
        .write("in.jsonl", ["10.1.2.3", "10.2.0.1", "2001:db8::7", "192.0.2.9", "::ffff:10.1.0.1"].map(line).concat());
    scratch.write("bad.txt", "# a feed\n2001:db8::/32\n\n10.1.0.0/16  # wide\n10.1.2.0/24\r\n192.0.2.9\n");
    let ran = scratch.run(&["run", "-e", rules, "in.jsonl"]);
    assert_eq!(ran.column("ip"), "10.1.2.3 2001:db8::7 192.0.2.9 ::ffff:10.1.0.1");
    scratch.append("bad.txt", "10.0.0/8\n");
    scratch.run(&["run", "-e", rules, "in.jsonl"]).expect(2, &["bad.txt:7:", "neither a network nor an address"]);
}

#[test]
fn a_faulty_file_stops_every_command_with_its_place() {
    let faults: [(&[u8], &str); 5] = [
        (b"", "limits.csv:1: it is empty"),
        (b"client,most\nacme,1\n", "customer"),
        (b"customer,most,owner\nacme,1,x\n,2,y\n", "limits.csv:3: this row has no `customer`"),
        (b"customer,most,owner\nacme,1,Zo\xeb\n", "limits.csv:2: it is not valid UTF-8"),
        (b"customer,most,owner\nacme,1,x\nb,2,y\nc,3,z\n", "limits.csv:4: there are more rows than the limit of 2"),
    ];
    for (bytes, cause) in faults {
        let scratch = with_limits();
        scratch.write("rules/limits.csv", bytes);
        for command in ["run rules/r.cep in.jsonl", "explain rules/r.cep in.jsonl", "check rules/r.cep"] {
            assert_eq!(scratch.shell(&format!("cantab {command} --max-rows 2")).expect(2, &[cause]).stdout, "");
        }
    }
    let scratch = with_limits();
    scratch.shell("rm rules/limits.csv; cantab run rules/r.cep in.jsonl").expect(2, &["r.cep:1:33", "no such file"]);
}

#[test]
fn a_repeated_key_and_a_misspelt_column_are_warned_of() {
    let scratch = with_limits();
    scratch.write("rules/limits.csv", "customer,most,onwer\nacme,500,x\nb,1,y\nacme,100,z\nb,2,y\n");
    let ran = scratch.run(&["run", "rules/r.cep", "in.jsonl", "--tables", "out"]);
    ran.expect(0, &["limits.csv:4: the key `acme` has come before", "did you mean `onwer`"]);
    assert_eq!(ran.column("customer"), "acme");
    assert_eq!(scratch.shell("cat out/Limits.jsonl").column("most"), "100 2");
}

#[test]
fn a_file_outside_the_folder_of_the_rules_needs_a_flag() {
    let scratch = with_limits();
    scratch.shell("mkdir lists && mv rules/limits.csv lists && ln -s ../lists/limits.csv rules").expect(0, &[]);
    let absolute = scratch.path("lists/limits.csv").display().to_string();
    for path in ["limits.csv", "../lists/limits.csv", &absolute, "../lists/absent.csv"] {
        scratch.write("rules/r.cep", LIMITS.replace("limits.csv", path));
        scratch.run(&["run", "rules/r.cep", "in.jsonl"]).expect(2, &["outside the folder", "--table-folder"]);
        let allowed = scratch.run(&["run", "rules/r.cep", "in.jsonl", "--table-folder", "lists"]);
        assert_eq!(allowed.column("owner"), if path.contains("absent") { "" } else { "Zoë" });
    }
}

#[test]
fn a_lasting_run_reads_a_changed_file_and_keeps_its_rows_if_that_is_broken() {
    for flag in ["--clock=live", "--threads=2"] {
        let scratch = with_limits();
        scratch
            .append("rules/r.cep", "rule Three { match Over{3} } rule Edited { match Limits emit customer, removed }");
        scratch.append("rules/r.cep", "rule Spread by customer { match Charge -> Never }");
        let mut run = scratch.spawn(&["run", "rules/r.cep", flag]);
        run.send(charge(10, "acme", 101) + &charge(20, "idle", 0));
        assert!(run.line().contains("Edited") && run.line().contains("Zoë"));
        scratch.write("rules/limits.csv", "customer,most,owner\n,1,nobody\n");
        run.said("`Limits` keeps its old rows");
        run.send(charge(100, "acme", 101) + &charge(110, "idle", 0));
        assert!(run.line().contains("Zoë"));
        scratch.write("rules/limits.csv", "customer,most,owner\nother,5,Ann\n");
        run.said("`Limits` was read again, and has 1 row");
        run.send(charge(200, "acme", 101) + &charge(201, "other", 6));
        let ran = run.finish();
        assert_eq!(ran.column("type"), "Edited Edited Over Three");
        assert_eq!(ran.column("customer"), "other acme other null");
        assert_eq!(ran.column("removed"), "null true null null");
    }
}

#[test]
fn rows_outlast_a_run_and_an_edit_of_anything_else() {
    let scratch = with_limits();
    let rules = |window: &str, rest: &str| {
        format!("{LIMITS} table Spend by customer {{ from c: Charge within {window} emit n: count(c) }} {rest}")
    };
    let run = |rules: String, event: String| {
        scratch.write("rules/r.cep", rules).append("in.jsonl", event);
        let ran = scratch.run(&["run", "rules/r.cep", "in.jsonl", "--state", "kept", "--tables", "out"]);
        (ran.expect(0, &[]).column("type"), scratch.shell("cat out/Spend.jsonl").column("n"))
    };
    let pair = "rule Pair { match Over{2} } rule Listed { match Limits }";
    assert_eq!(run(rules("1h", pair), String::new()), ("Listed Over".into(), "2 1".into()));
    assert_eq!(run(rules("1h", pair), charge(4, "acme", 1)), ("".into(), "3 1".into()));
    scratch.write("rules/limits.csv", "customer,most,owner\nacme,5,Zoë\n");
    let more = format!("{pair} rule New {{ match Never }}");
    assert_eq!(run(rules("1h", &more), charge(5, "acme", 6)), ("Listed Over Pair".into(), "4 1".into()));
    assert_eq!(run(rules("2h", &more), charge(6, "acme", 1)), ("".into(), "1".into()));
}

#[test]
fn the_least_recently_changed_row_goes_at_the_limit() {
    let scratch = Scratch::new();
    scratch.write("in.jsonl", ["a", "b", "a", "c"].map(|customer| charge(1, customer, 1)).concat());
    let rules = "table T by customer { from c: Charge emit n: count(c) } rule Full { match sys.Overflow emit rule }";
    let ran = scratch.run(&["run", "-e", rules, "in.jsonl", "--max-rows", "2", "--tables", "out"]);
    assert_eq!(ran.expect(3, &["--max-rows"]).column("rule"), "T");
    assert_eq!(scratch.shell("cat out/T.jsonl").column("customer"), "a c");
}

#[test]
fn any_number_of_threads_gives_the_same_detections_and_rows() {
    let scratch = with_limits();
    let mut random = fastrand::Rng::with_seed(1);
    let event = |number: u32| charge(number / 9, &format!("c{}", random.u8(..200)), random.u32(..1_000));
    scratch.write("in.jsonl", (0..30_000).map(event).collect::<String>());
    scratch.write("rules/limits.csv", "customer,most,owner\nc1,900,x\nc2,950,y\n");
    let table = "table T by customer { from c: Charge within 2m emit mean: avg(c.amount), spread: stddev(c.amount) }";
    for reader in [
        "rule Odd by customer { match Charge(amount > T[customer].mean + 2 * T[customer].spread) -> Charge }",
        "rule Odd { match Charge(amount > 3 * T[customer].mean) emit T[customer] }",
        "rule Odd by customer { match Charge(amount > 3 * T['c7'].mean) }",
        "rule Odd by customer { match T(mean > 900) }",
    ] {
        scratch.write("rules/r.cep", format!("{LIMITS} {table} {reader}"));
        let [one, three] = [1, 3].map(|threads| {
            scratch.shell(&format!("cantab run rules in.jsonl --threads {threads} --tables out && cat out/*")).stdout
        });
        assert!(one == three && one.contains("Odd") && one.contains("Over"), "{reader}");
    }
}

#[test]
fn check_explain_graph_and_test_show_tables() {
    let scratch = with_limits();
    scratch.append(
        "rules/r.cep",
        "\ntable Spend by customer { from c: Charge within 1d emit usual: avg(c.amount) }
table Seen by customer { from Charge }
rule Odd by customer { match Charge(amount > 8 * Spend[customer].usual) }\n",
    );
    scratch.shell("cp in.jsonl rules/r.jsonl && cantab test rules --update").expect(0, &[]);
    let shown = scratch.shell(
        "cantab check rules; cantab explain rules in.jsonl --rule Odd --key acme; cantab graph rules -o mermaid
        cat rules/r.snap",
    );
    insta::assert_snapshot!(shown.stdout);
}
