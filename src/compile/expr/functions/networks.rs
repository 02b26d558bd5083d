//! The functions on IP addresses.

use ipnet::IpNet;

use crate::compile::expr::{Networks, parse_address};
use crate::event::{Number, Value};

const USUAL_IPV6_PREFIX: Value<'_> = Value::Int(64);

pub fn cidr(address: &Value<'_>, networks: &Value<'_>) -> bool {
    Networks::new(networks).is_ok_and(|networks| networks.contains(address))
}

/// An IPv4 address in IPv6 form (`::ffff:10.0.0.1`) is in an IPv4 network.
pub fn subnet(arguments: &[Value<'_>]) -> Option<Value<'static>> {
    let address = parse_address(&arguments[0])?.to_canonical();
    let length = if address.is_ipv4() { &arguments[1] } else { arguments.get(2).unwrap_or(&USUAL_IPV6_PREFIX) };
    let Number::Int(length) = length.number()? else { return None };
    let network = IpNet::new(address, length.try_into().ok()?).ok()?;
    Some(Value::Text(network.trunc().to_string().into()))
}
