//! `udp://`: a port on which each datagram has whole records.

mod drops;
mod source;

use async_trait::async_trait;
use tokio::net::UdpSocket;

pub use self::drops::DropWatch;
pub use self::source::UdpSource;
use super::error::CommonError;
use super::{Address, Connector, Error, Input, Reporter};
use crate::codec::DecodePlan;
use crate::compile::settings::Format;

const RECEIVE_BUFFER: usize = 16 << 20;

pub struct Udp;

#[async_trait]
impl Connector for Udp {
    async fn open_input(&self, address: &Address, plan: &DecodePlan, reporter: &Reporter) -> Result<Input, Error> {
        let cannot_listen = |source| CommonError::CannotListen { address: address.to_string(), source };
        let socket = UdpSocket::bind(&address.hosts[0]).await.map_err(cannot_listen)?;
        let bound = socket.local_addr().map_err(cannot_listen)?;
        let format = plan.settings.stated_format().unwrap_or(Format::Jsonl);
        let source = UdpSource::new(socket, format, plan, RECEIVE_BUFFER, DropWatch::new(reporter));
        Ok(Input::single(format!("udp://{bound}"), source))
    }
}
