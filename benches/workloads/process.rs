//! Programs being started on Windows machines, and a library of rules such as security teams run on them.

use std::sync::LazyLock;

use fastrand::Rng;

use super::{Record, START};

/// The first so many words also name programs.
const PROGRAMS: usize = 600;

static WORDS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let mut syllables = Vec::new();
    for consonant in "bcdfghklmnprstvz".chars() {
        syllables.extend("aeiou".chars().map(|vowel| format!("{consonant}{vowel}")));
    }
    let mut random = Rng::with_seed(1);
    (0..8_000).map(|_| (0..3).map(|_| &*syllables[random.usize(..syllables.len())]).collect()).collect()
});

fn word(random: &mut Rng) -> &'static str {
    &WORDS[random.usize(..WORDS.len())]
}

fn program(random: &mut Rng) -> &'static str {
    &WORDS[random.usize(..PROGRAMS)]
}

fn in_any_case(word: &str, random: &mut Rng) -> String {
    match random.u8(..4) {
        0 => word.to_uppercase(),
        1 => word[..1].to_uppercase() + &word[1..],
        _ => word.into(),
    }
}

/// As it is written in JSON.
fn path(random: &mut Rng) -> String {
    let [folder, file] = [word(random), program(random)].map(|name| in_any_case(name, random));
    format!(r"C:\\Program Files\\{folder}\\{file}.exe")
}

/// 1,000 a second, each with a dozen arguments.
pub(super) fn starts(mut random: Rng) -> impl Iterator<Item = Record> {
    (START..).map(move |millis| {
        let random = &mut random;
        let image = path(random);
        let mut command_line = image.clone();
        for _ in 0..12 {
            command_line += [" ", " -", " --", " /"][random.usize(..4)];
            command_line += &in_any_case(word(random), random);
        }
        let service = if random.u8(..5) == 0 { "svc-" } else { "" };
        Record::new("Process", millis)
            .text("host", format!("desk-{:04}", random.u16(..2_000)))
            .text("User", format!(r"OFFICE\\{service}{}", word(random)))
            .text("Image", image)
            .text("ParentImage", path(random))
            .text("CommandLine", command_line)
            .number("pid", random.u64(..1 << 16))
    })
}

#[derive(Clone, Copy)]
pub enum Spelling {
    Wildcards,
    RegularExpressions,
}

/// The rules mean the same in either spelling.
pub fn library(count: usize, spelling: Spelling) -> String {
    let mut writer = ConditionWriter { spelling, random: Rng::with_seed(2) };
    (0..count)
        .map(|number| format!("rule R{number} {{ match Process({})  emit host }}\n", writer.condition()))
        .collect()
}

struct ConditionWriter {
    spelling: Spelling,
    random: Rng,
}

impl ConditionWriter {
    fn condition(&mut self) -> String {
        let (one, other) = (word(&mut self.random), word(&mut self.random));
        match self.random.u8(..25) {
            0..10 => format!("{} and {}", self.is_a_program("Image"), self.has_an_argument(12)),
            10..15 => format!("{} and {}", self.has_an_argument(4), self.has_an_argument(4)),
            15..20 => {
                let either = format!("{} or {}", self.is_a_program("Image"), self.is_a_program("ParentImage"));
                format!("({either}) and {} and not {}", self.has_an_argument(8), self.fits("User", &["*svc-*".into()]))
            }
            20..23 => {
                let in_order = self.fits("CommandLine", &[format!("*{one}*{other}*")]);
                format!("({} and {}) or {in_order}", self.is_a_program("Image"), self.has_an_argument(3))
            }
            _ => format!(r"CommandLine matches '(?i){one}\s+[-/]{}\w+'", &other[..2]),
        }
    }

    fn is_a_program(&mut self, field: &str) -> String {
        let random = &mut self.random;
        let suffixes: Vec<_> = (0..random.usize(1..=4)).map(|_| format!(r"*\{}.exe", program(random))).collect();
        self.fits(field, &suffixes)
    }

    fn has_an_argument(&mut self, most_choices: usize) -> String {
        let random = &mut self.random;
        let count = random.usize(1..=most_choices);
        let parts: Vec<_> =
            (0..count).map(|_| format!("*{}{}*", ["", " -", " /"][random.usize(..3)], word(random))).collect();
        self.fits("CommandLine", &parts)
    }

    /// Each wildcard starts with `*`.
    fn fits(&self, field: &str, wildcards: &[String]) -> String {
        let as_expression = |wildcard: &String| {
            let end = if wildcard.ends_with('*') { "" } else { "$" };
            wildcard.trim_matches('*').replace('\\', r"\\").replace('.', r"\.").replace('*', ".*") + end
        };
        match self.spelling {
            Spelling::Wildcards => format!("{field} ilike ['{}']", wildcards.join("', '")),
            Spelling::RegularExpressions => {
                format!("{field} matches '(?i){}'", wildcards.iter().map(as_expression).collect::<Vec<_>>().join("|"))
            }
        }
    }
}
