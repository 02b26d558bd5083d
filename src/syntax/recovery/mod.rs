//! Explains a syntax error, and repairs the tokens when it is certain what was meant.

mod bad_tokens;
mod common_mistakes;
mod expected;
mod unexpected;

pub use unexpected::{Repair, Unexpected, starts_item};

use self::unexpected::Explanation;

impl Unexpected<'_, '_> {
    /// Tries the most specific explanations first.
    pub fn explain(&self) -> Explanation {
        self.foreign_comment()
            .or_else(|| self.cut_short().map(|diagnostic| (diagnostic, None)))
            .or_else(|| self.bad_literal())
            .or_else(|| self.common_mistake())
            .or_else(|| self.misspelled_keyword())
            .or_else(|| self.unclosed_bracket().map(|diagnostic| (diagnostic, None)))
            .unwrap_or_else(|| (self.expected_something_else(), None))
    }
}
