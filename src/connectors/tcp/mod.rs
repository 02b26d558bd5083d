//! `tcp://`: a port on which each connection is a stream of lines.

mod accept;
mod source;

use async_trait::async_trait;
use tokio::net::TcpListener;

pub use self::accept::{AcceptWarning, accept};
pub use self::source::TcpSource;
use super::error::CommonError;
use super::{Address, Connector, Error, Input, Reporter};
use crate::codec::DecodePlan;

pub struct Tcp;

#[async_trait]
impl Connector for Tcp {
    async fn open_input(&self, address: &Address, _: &DecodePlan, _: &Reporter) -> Result<Input, Error> {
        let cannot_listen = |source| CommonError::CannotListen { address: address.to_string(), source };
        let listener = TcpListener::bind(&address.hosts[0]).await.map_err(cannot_listen)?;
        let bound = listener.local_addr().map_err(cannot_listen)?;
        Ok(Input::connections(format!("tcp://{bound}"), listener))
    }
}
