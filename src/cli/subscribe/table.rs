//! `--table`: prints a table's rows and then its changes, and carries on from the last if the connection is lost.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::printer::Printer;
use super::stream::{KEEP_ALIVE, StreamEnd, print_stream};
use crate::cli::failure::Failure;
use crate::cli::remote::{Remote, Request};

pub async fn run(mut remote: Remote, table: &str, printer: &mut Printer) -> Result<(), Failure> {
    let name = utf8_percent_encode(table, NON_ALPHANUMERIC);
    let mut next_seq = 0;
    while printer.left > 0 {
        let from = if next_seq == 0 { String::new() } else { format!("&from={next_seq}") };
        let path = format!("/v1/tables/{name}?follow=true&keep_alive={KEEP_ALIVE}{from}");
        let response = remote.open(&Request::get(path)).await?;
        let cause = match print_stream(response, &mut next_seq, printer).await? {
            StreamEnd::Enough => return Ok(()),
            StreamEnd::Closed => "it ended the stream".into(),
            StreamEnd::Broken(cause) => cause,
        };
        remote.wait_to_retry(&cause).await?;
    }
    Ok(())
}
