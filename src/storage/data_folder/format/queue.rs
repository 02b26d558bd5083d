//! How far a named subscription has got.

use serde::{Deserialize, Serialize};

use super::value::{Parts, pack, unpack};
use crate::broker::{Loan, LoanState, Place, Progress};
use crate::storage::data_folder::StoreError;

#[derive(Serialize, Deserialize)]
struct SavedLoan {
    seq: u64,
    deliveries: u32,
    state: SavedLoanState,
    due: i64,
}

#[derive(Serialize, Deserialize)]
enum SavedLoanState {
    Lent,
    Extended,
    GivenBack,
}

impl From<Loan> for SavedLoan {
    fn from(Loan { seq, deliveries, state, due }: Loan) -> SavedLoan {
        let state = match state {
            LoanState::Lent => SavedLoanState::Lent,
            LoanState::Extended => SavedLoanState::Extended,
            LoanState::GivenBack => SavedLoanState::GivenBack,
        };
        SavedLoan { seq, deliveries, state, due }
    }
}

impl From<SavedLoan> for Loan {
    fn from(SavedLoan { seq, deliveries, state, due }: SavedLoan) -> Loan {
        let state = match state {
            SavedLoanState::Lent => LoanState::Lent,
            SavedLoanState::Extended => LoanState::Extended,
            SavedLoanState::GivenBack => LoanState::GivenBack,
        };
        Loan { seq, deliveries, state, due }
    }
}

/// The first part has each place's entry, the second how many releases come before it, and the third each loan.
pub fn pack_progress(Progress { cursor, loans }: &Progress) -> Vec<u8> {
    let (seqs, released): (Vec<u64>, Vec<u64>) = loans.iter().map(|(place, _)| (place.seq, place.released)).unzip();
    let loans: Vec<SavedLoan> = loans.iter().map(|(_, loan)| (*loan).into()).collect();
    pack(&((cursor.seq, seqs), (cursor.released, released), loans))
}

pub fn unpack_progress(body: &[u8]) -> Result<Progress, StoreError> {
    type Part = (u64, Vec<u64>);
    let ((seq, seqs), mut parts) = Parts::unpack::<Part>(body, "a subscription's cursor")?;
    let (released, of_loans) = parts.take::<Part>()?.unwrap_or_else(|| (0, vec![u64::MAX; seqs.len()]));
    let mut saved = parts.take::<Vec<SavedLoan>>()?.unwrap_or_default().into_iter();
    let with_loan = |(seq, released)| {
        let place = Place { seq, released };
        let seq = if place == Place::of_entry(seq) { seq } else { 0 };
        (place, saved.next().map_or(Loan { seq, deliveries: 1, state: LoanState::Lent, due: 0 }, Loan::from))
    };
    Ok(Progress { cursor: Place { seq, released }, loans: seqs.into_iter().zip(of_loans).map(with_loan).collect() })
}

/// One block of the events that pulls have passed over. It is there from version 4.
pub fn pack_places(places: &[Place]) -> Vec<u8> {
    // Most are entries, whose count of releases is the largest number and so becomes 0.
    pack(&places.iter().map(|place| (place.seq, place.released.wrapping_add(1))).collect::<Vec<_>>())
}

pub fn unpack_places(body: &[u8]) -> Result<Vec<Place>, StoreError> {
    let saved: Vec<(u64, u64)> = unpack(body, "a subscription's waiting events")?;
    Ok(saved.into_iter().map(|(seq, released)| Place { seq, released: released.wrapping_sub(1) }).collect())
}
