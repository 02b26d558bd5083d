//! Which events `sub` asks for.

use serde::Serialize;

/// It is serialised with the server's names for the parameters.
#[derive(Default, PartialEq, Serialize)]
pub struct Filter {
    #[serde(rename = "type")]
    pub types: Option<String>,
    pub detections: Option<bool>,
    #[serde(rename = "where")]
    pub condition: Option<String>,
    #[serde(rename = "match")]
    pub pattern: Option<String>,
    pub by: Option<String>,
    pub events: Option<bool>,
    pub qos: Option<String>,
    pub order: Option<&'static str>,
}
