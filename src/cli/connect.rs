//! The addresses of `--from` and `--to`.

use super::failure::Failure;
use crate::connectors::Address;

/// It is not a flag's own parser, because clap's error would quote the password.
pub fn addresses(texts: &[String]) -> Result<Vec<Address>, Failure> {
    texts.iter().map(|text| Ok(Address::parse(text)?)).collect()
}
