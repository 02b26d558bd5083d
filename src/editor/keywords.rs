//! What each keyword and operator means, in Markdown.

use crate::syntax::Token;

/// Some tokens mean one thing in an expression, and another in a pattern.
pub fn meaning(token: Token, is_in_expression: bool) -> Option<&'static str> {
    if is_in_expression { in_expression(token) } else { in_item(token) }
}

fn in_item(token: Token) -> Option<&'static str> {
    use Token::*;
    Some(match token {
        Input => "`input { … }` says how to read the input.",
        Event => "`event Name where …` gives a type to each raw record that satisfies the condition.",
        Let => "`let $name = …` names a constant or a condition, for every file of the set.",
        Rule => "`rule Name by key { match … }` makes a detection each time its pattern occurs.",
        Private => "The detections of a `private rule` go to other rules, and nowhere else.",
        Table => "`table Name by key { from … }` remembers a row for each key, which rules look up.",
        From => "`from` names the events, or the file, that a table's rows come from.",
        Keep => "`keep 10` has a row hold only its newest 10 events.",
        By => "`by ip` runs a rule apart for each value of the key, or gives a table a row for each.",
        Match => "`match` starts the rule's pattern.",
        Select => {
            "`select` says which events an attempt may skip: `next` those that do not fit, `strict` none, and `any` \
             also those that fit."
        }
        Report => {
            "`report` says which attempts a detection ends: `disjoint` those that hold one of its events, `serial` all \
             of its key, `each` its own, and `all` none."
        }
        Suppress => "`suppress 10m` drops a key's detections for 10m after one is made.",
        Quiet => "With `suppress until quiet 10m`, each dropped detection starts the 10m afresh.",
        Until => "`until (o.due)` lasts until that instant. After `suppress`, `until` names what ends the suppression.",
        Emit => "`emit name: expression` gives the fields of a detection, or the columns of a table.",
        Within => {
            "`P within 5m` matches P if it is complete no more than 5m after the step before it, or after its own \
             first event. In a table, it is how long a row keeps an event."
        }
        Unless => "`P unless N` abandons P if an N comes while it is under way. In a table, an N removes the row.",
        Where => "`P where CONDITION` matches if the condition holds as P completes. It has no say in what P takes.",
        Wait => "`wait 5m` matches the passing of 5m since the step before.",
        For => "`P+ for 5m` is all the repetitions in exactly 5m, and `not N for 5m` is 5m without an N.",
        Per => "`P+ per 1h` collects the repetitions in each hour of the clock, and completes as the hour ends.",
        Every => "`not N every 1h` matches after an hour without an N, and again each hour until one comes.",
        Any => "`any` takes an input event of whatever type, but never a detection.",
        Not => "`P -> not N -> Q` is P and then Q, with no N between them. At the start of a rule, `not` looks back.",
        Arrow => "`P -> Q` is P and then Q. The two may overlap, or have the same `time`.",
        Semicolon => "`P ; Q` is P and then Q, where every event of Q began after P ended.",
        Ampersand => "`P & Q` is both, in either order or interleaved. One event can count for both.",
        Bar => "`P | Q` is the one that completes first.",
        Question => "`P?` is P at most once.",
        Star => "`P*` is P any number of times.",
        Plus => "`P+` is P at least once.",
        _ => return None,
    })
}

fn in_expression(token: Token) -> Option<&'static str> {
    use Token::*;
    Some(match token {
        And => "`a and b` holds if both do.",
        Or => "`a or b` holds if either does.",
        Not => "`not x == 1` holds also if `x` is missing. `not in`, `not like` and so on are then false.",
        In => "`x in [1, 2]` looks in a list, and `x in Table` asks whether that key has a row.",
        Matches => "`x matches '^ab+c'` searches the text with a constant regular expression.",
        Like => "`x like \"web-*\"` tests the whole text. `*` stands for any characters, and `?` for one.",
        Ilike => "`x ilike \"web-*\"` is `like`, whatever the case of the letters.",
        Equal | NotEqual | Less | LessOrEqual | Greater | GreaterOrEqual => {
            "A comparison. With a missing value it is false, even `!=`; ask `has(x)`."
        }
        Default => "`x ?? 0` is `x`, or 0 if that is missing.",
        Plus | Minus => "Arithmetic on numbers and times. One time minus another is a number of seconds.",
        Star => "A product. In `args[*]` it stands for each item of the list.",
        Slash => "`7 / 2` is 3.5. Dividing by zero gives a missing value.",
        Percent => "The remainder, which has the sign of the left side.",
        Null => "The missing value. No comparison with it is true; ask `has(x)`.",
        _ => return None,
    })
}
