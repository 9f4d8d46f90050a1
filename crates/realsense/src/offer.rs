//! What the connected cameras can do, and why a configuration is not among it.

use std::fmt;

use serde::Serialize;

use crate::Config;

const USB_2_REMEDY: &str = "use a USB 3 cable and port without a hub, and push the plug in quickly";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Mode {
    pub width: usize,
    pub height: usize,
    pub rate_hz: u32,
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}x{} at {} Hz", self.width, self.height, self.rate_hz)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Offer {
    pub name: String,
    pub serial: String,
    pub firmware: String,
    /// Such as "3.2".
    pub usb: String,
    /// Of the colour stream, sorted.
    pub modes: Vec<Mode>,
}

impl fmt::Display for Offer {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}, firmware {}, USB {}", self.name, self.serial, self.firmware, self.usb)
    }
}

impl Offer {
    pub fn usb_warning(&self) -> Option<String> {
        let slow = self.usb.starts_with('2');
        slow.then(|| format!("it is on USB {}, which has fewer modes and drops frames: {USB_2_REMEDY}", self.usb))
    }

    fn list_modes(&self) -> String {
        let sizes = self.modes.chunk_by(|a, b| (a.width, a.height) == (b.width, b.height)).map(|modes| {
            let rates: Vec<_> = modes.iter().map(|mode| mode.rate_hz.to_string()).collect();
            format!("{}x{} at {} Hz", modes[0].width, modes[0].height, rates.join("/"))
        });
        list(sizes)
    }
}

/// librealsense gives one error for all of these.
pub fn choose<'a>(config: &Config, offers: &'a [Offer]) -> Result<&'a Offer, String> {
    let serial = &config.serial;
    let Some(offer) = offers.iter().find(|offer| offer.serial == *serial) else {
        let found = list(offers.iter().map(|offer| format!("{} ({})", offer.serial, offer.name)));
        return Err(format!(
            "no camera has the serial {serial}; connected: {found}. Check `serial`, the cable and the udev rules"
        ));
    };
    if offer.modes.contains(&config.mode()) {
        return Ok(offer);
    }
    let cause = offer.usb_warning().map(|warning| format!("; {warning}")).unwrap_or_default();
    Err(format!("camera {serial} has no colour mode {}; it offers {}{cause}", config.mode(), offer.list_modes()))
}

fn list(items: impl Iterator<Item = String>) -> String {
    items.reduce(|list, item| format!("{list}, {item}")).unwrap_or("none".into())
}
