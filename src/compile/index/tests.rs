use super::*;
use crate::compile::check::check_filter;
use crate::compile::expr::Expr;
use crate::event::{Header, OwnedEvent, Path, Schema, TypeId, json};
use crate::syntax::Sources;

const FIELDS: [&str; 3] = ["a", "b", "c"];
const NUMBERS: [&str; 12] =
    ["0", "-0.0", "1", "1.0", "1.5", "2", "17", "-3", "1e300", "-1e300", "9007199254740992", "9007199254740993"];
const TEXTS: [&str; 8] = [r#""""#, r#""1""#, r#""1.0""#, r#""17""#, r#""ab""#, r#""abc""#, r#""é""#, "true"];

fn pick<'a>(random: &mut fastrand::Rng, choices: &[&'a str]) -> &'a str {
    choices[random.usize(..choices.len())]
}

fn constant(random: &mut fastrand::Rng) -> &'static str {
    if random.bool() { pick(random, &NUMBERS) } else { pick(random, &TEXTS) }
}

fn condition(random: &mut fastrand::Rng, depth: u32) -> String {
    let field = pick(random, &FIELDS);
    let comparison = pick(random, &["==", "!=", "<", "<=", ">", ">="]);
    match random.u8(..if depth == 0 { 6 } else { 12 }) {
        0 | 1 => format!("{field} {comparison} {}", constant(random)),
        2 => format!("{} {comparison} {field}", pick(random, &NUMBERS)),
        3 => format!("{field} in [{}, {}, {}]", constant(random), constant(random), constant(random)),
        4 => format!("{field} like '{}'", pick(random, &["a*", "ab", "1", "1*", "a?c", "*b", "é*", "true"])),
        5 => format!("starts_with({field}, '{}')", pick(random, &["", "a", "1", "abc"])),
        6 => format!("({field} >= {} and {field} < {})", pick(random, &NUMBERS), pick(random, &NUMBERS)),
        7 => format!("not {}", condition(random, depth - 1)),
        8 | 9 => format!("({} and {})", condition(random, depth - 1), condition(random, depth - 1)),
        _ => format!("({} or {})", condition(random, depth - 1), condition(random, depth - 1)),
    }
}

fn schema() -> Schema {
    let mut schema = Schema::default();
    for name in FIELDS {
        schema.add_field(&Path::name(name));
    }
    schema
}

fn compile(text: &str) -> Option<Expr> {
    check_filter(&Sources::one("filter", text), &mut schema(), &Default::default(), &mut Default::default()).ok()
}

fn event(values: [&str; 3]) -> OwnedEvent {
    let header = Header { kind: TypeId::OTHER, began: 0, time: 0, derived: false, origin: Default::default() };
    OwnedEvent::new(header, values.map(json::parse))
}

#[test]
fn finds_all_that_hold_and_is_certain_of_no_others() {
    for seed in 0..20 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let texts: Vec<String> = (0..150).map(|_| condition(random, 3)).collect();
        let mut conditions: Vec<Option<Expr>> = texts.iter().map(|text| compile(text)).collect();
        assert!(conditions.iter().flatten().count() > 100);
        let mut index = PredicateIndex::default();
        for (item, condition) in conditions.iter().enumerate() {
            if let Some(condition) = condition {
                index.insert(&Routes::of(condition, None), item);
            }
        }
        for round in 0..conditions.len() {
            let values = [(); 3].map(|()| if random.u8(..8) == 0 { "null" } else { constant(random) });
            let event = event(values);
            let holds = |item: usize| conditions[item].as_ref().expect("it was removed").holds(&event.view());
            let mut found = Vec::new();
            index.candidates(&event.view(), &mut |item, is_certain| {
                assert!(holds(item) || !is_certain, "{} on {values:?}", texts[item]);
                found.push(item);
            });
            for item in (0..texts.len()).filter(|item| conditions[*item].is_some() && holds(*item)) {
                assert!(found.contains(&item), "{} on {values:?}", texts[item]);
            }
            if let Some(condition) = conditions[round].take() {
                index.remove(&Routes::of(&condition, None), round);
            }
        }
        assert_eq!(index.without_tests(), Some(&[][..]));
    }
}

fn random_text(random: &mut fastrand::Rng, pieces: &[&str], most: usize) -> String {
    (0..random.usize(1..=most)).map(|_| pick(random, pieces)).collect()
}

const LETTERS: [&str; 10] = ["a", "b", "A", "k", "\u{212a}", "İ", "i", "1", "\\", "ß"];

fn text_condition(random: &mut fastrand::Rng, depth: u32) -> String {
    let tested = pick(
        random,
        &["a", "a", "b", "lower(a)", "trim(b)", "c[*]", "split(b, 'a')[0]", "split(a, 'b')[*]", "upper(a)"],
    );
    let plain = random_text(random, &LETTERS, 3);
    let mut wildcard = || random_text(random, &[&LETTERS[..], &["*", "*", "?"]].concat(), 5);
    let (one, other) = (wildcard(), wildcard());
    let pieces = ["a", "B", "k", "i", r"\\", "1", "[ab]", "(a|kb)", "(?:ab)?", "(b1)+", ".*", "|", "^", "$", r"\w"];
    let regex = pick(random, &["", "(?i)"]).to_owned() + &random_text(random, &pieces, 5);
    match random.u8(..if depth == 0 { 7 } else { 14 }) {
        0 => format!("{tested} {} '*{one}*'", pick(random, &["like", "ilike", "not like"])),
        1 => format!("{tested} {} ['{one}*', '*{other}']", pick(random, &["like", "ilike"])),
        2 | 3 => format!("{tested} matches '{regex}'"),
        4 => format!("{}({tested}, ['{plain}', 'kk'])", pick(random, &["contains", "starts_with", "ends_with"])),
        5 => format!("contains({}, '{plain}')", pick(random, &["a", "c"])),
        6 => format!("{tested} {}", pick(random, &["== 'ab'", "in ['a', 'K1']", "== '1'", "> 0"])),
        7 => format!("not {}", text_condition(random, depth - 1)),
        8..11 => format!("({} and {})", text_condition(random, depth - 1), text_condition(random, depth - 1)),
        _ => format!("({} or {})", text_condition(random, depth - 1), text_condition(random, depth - 1)),
    }
}

#[test]
fn finds_all_tests_of_text_that_hold_as_they_come_and_go() {
    let (mut held, mut spared) = (0, 0);
    for seed in 0..6 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let mut index = PredicateIndex::default();
        let mut conditions: Vec<(usize, String, Expr)> = Vec::new();
        for item in 0..300 {
            let text = text_condition(random, 2);
            let condition = compile(&text).unwrap_or_else(|| panic!("{text} is refused"));
            index.insert(&Routes::of(&condition, None), item);
            conditions.push((item, text, condition));
            if random.u8(..3) == 0 {
                let (item, _, condition) = conditions.swap_remove(random.usize(..conditions.len()));
                index.remove(&Routes::of(&condition, None), item);
            }
            index.prepare(500);
            let [a, b, c, d] = [(); 4].map(|()| serde_json::Value::from(random_text(random, &LETTERS, 7)).to_string());
            let list = format!("[{c}, 1.0, {}]", d.replace('a', r"\u0061"));
            let values = [&*a, pick(random, &[&b, &b, "1", "null"]), pick(random, &[&list, &list, &c])];
            let event = event(values);
            let mut found = Vec::new();
            index.candidates(&event.view(), &mut |item, _| found.push(item));
            for (item, text, condition) in &conditions {
                assert!(found.contains(item) || !condition.holds(&event.view()), "{text} on {values:?}");
                held += usize::from(condition.holds(&event.view()));
                spared += usize::from(!found.contains(item));
            }
        }
    }
    assert!(held > 20_000 && spared > 50_000, "{held} held, and {spared} were spared");
}

#[test]
fn only_conditions_with_all_their_literals_are_visited() {
    let mut index = PredicateIndex::default();
    for item in 0..900 {
        let (program, word) = (item / 30, item % 30);
        let text = [
            format!("c == 1 and a ilike ['*/p{program}.exe', '*/x{item}.exe'] and b ilike '* -w{word} *'"),
            format!(r"a matches '(?i)/P{program}\.exe$|^none' and b matches '\s[-/]w{word} .*z'"),
            format!("ends_with(lower(a), '/p{program}.exe') and (contains(b, '-w{word} ') or b == 'none')"),
        ];
        index.insert(&Routes::of(&compile(&text[item % 3]).unwrap(), None), item);
    }
    index.prepare(usize::MAX);
    for item in [120, 121, 122] {
        let (program, arguments) = (format!(r#""/bin/P{}.EXE""#, item / 30), format!(r#""a -w{} z""#, item % 30));
        let mut found = Vec::new();
        index.candidates(&event([&program, &arguments, "2"]).view(), &mut |item, _| found.push(item));
        assert_eq!(found, [item]);
    }
}

#[test]
fn visits_only_what_fits_among_many() {
    let mut index = PredicateIndex::default();
    for item in 0..3000 {
        let name = item / 100;
        let low = item % 100 * 10;
        let test = [format!("a == 's{name}'"), format!("a like 's{name}.*'"), format!("a in ['s{name}', 'other']")];
        let text = format!("b >= {low} and {} and b < {}", test[name % 3], low + 10);
        index.insert(&Routes::of(&compile(&text).unwrap(), None), item);
    }
    for (name, item) in [(r#""s3""#, 342), (r#""s4.x""#, 442), (r#""s5""#, 542)] {
        let mut found = Vec::new();
        index.candidates(&event([name, "425", "null"]).view(), &mut |item, certain| found.push((item, certain)));
        assert_eq!(found, [(item, true)]);
    }
}

#[test]
fn intervals_agree_with_a_list_through_many_blocks() {
    let mut intervals = Intervals::default();
    let mut list = Vec::new();
    let mut random = fastrand::Rng::with_seed(1);
    for item in 0..6000 {
        if item < 3000 {
            let low = f64::from(random.i8(..));
            list.push((low, low + f64::from(random.u8(4..7)), item));
            intervals.insert(low, list[item].1, item);
        } else {
            let (low, high, item) = list.swap_remove(random.usize(..list.len()));
            intervals.remove(low, high, item);
        }
        let number = f64::from(random.i8(..));
        let mut found = 0;
        intervals.stab(number, |item, _| found += item);
        assert_eq!(
            found,
            list.iter().filter(|(low, high, _)| (low..=high).contains(&&number)).map(|own| own.2).sum::<usize>()
        );
    }
    assert!(intervals.is_empty());
}
