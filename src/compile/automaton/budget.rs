//! A limit on the work of building an automaton, whose size can be exponential in that of its pattern.

/// The automaton would take more work to build than its budget allows.
#[derive(Debug)]
pub struct TooLarge;

/// Counted in parts of terms.
pub struct Budget {
    pub left: usize,
}

impl Budget {
    pub fn spend(&mut self, work: usize) -> Result<(), TooLarge> {
        self.left = self.left.checked_sub(work).ok_or(TooLarge)?;
        Ok(())
    }
}
