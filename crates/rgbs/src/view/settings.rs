//! Where the page is served.

use std::net::{Ipv4Addr, SocketAddr};
use std::str::FromStr;

use rgbs_view::Listen;
use serde::Deserialize;

const DEFAULT_PORT: u16 = 7420;

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Address(SocketAddr);

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let numeric = text.trim().to_lowercase().replace("localhost:", "127.0.0.1:");
        numeric.parse().map(Self).map_err(|_| {
            format!(
                "the page's address is {text:?}, expected an IP address and a port, such as 127.0.0.1:{DEFAULT_PORT}"
            )
        })
    }
}

impl TryFrom<String> for Address {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Address> for Listen {
    fn from(Address(address): Address) -> Self {
        Self { address, hosts: Vec::new(), tls: false }
    }
}

/// The rig file's `[view]` table.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    enabled: bool,
    address: Option<Address>,
    hosts: Vec<String>,
}

impl Default for Settings {
    fn default() -> Self {
        Self { enabled: true, address: None, hosts: Vec::new() }
    }
}

impl Settings {
    /// `None` if the page is off. Any number of emulated rigs can run at once, so theirs take whichever port is free.
    pub fn listen(&self, emulated: bool) -> Option<Listen> {
        let default = Address((Ipv4Addr::LOCALHOST, if emulated { 0 } else { DEFAULT_PORT }).into());
        self.enabled.then(|| Listen { hosts: self.hosts.clone(), ..self.address.unwrap_or(default).into() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn address(table: &str, emulated: bool) -> Option<String> {
        toml::from_str::<Settings>(table).unwrap().listen(emulated).map(|listen| listen.address.to_string())
    }

    #[test]
    fn the_page_is_on_loopback_unless_the_rig_says_otherwise() {
        assert_eq!(address("", false).unwrap(), "127.0.0.1:7420");
        assert_eq!(address("", true).unwrap(), "127.0.0.1:0");
        assert_eq!(address("address = ' Localhost:81'", true).unwrap(), "127.0.0.1:81");
        assert_eq!(address("address = '0.0.0.0:81'", false).unwrap(), "0.0.0.0:81");
        assert_eq!(address("enabled = false\naddress = '0.0.0.0:81'", false), None);
    }

    #[test]
    fn half_an_address_is_refused_with_an_example() {
        for text in ["7420", ":7420", "127.0.0.1", "robot:7420", "http://127.0.0.1:7420"] {
            assert!(text.parse::<Address>().unwrap_err().contains("such as 127.0.0.1:7420"), "{text}");
        }
    }
}
