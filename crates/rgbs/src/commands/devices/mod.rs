//! `rgbs devices`: what is plugged in, as tables for the rig file.

mod port;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use miette::{Result, bail, miette};
use rgbs::config::{Rig, from_disk};
use rgbs::simulator::port_check;
use rgbs_core::NODES;
use rgbs_realsense::Offer;
use rgbs_tactile::{Framing, Preset, Text};
use serde::Serialize;
use serde_json::json;
use toml_edit::Value;

use port::Found;

/// Boards of one kind often share an ID, so the socket that each is plugged into names it.
const BY_PATH: &str = "/dev/serial/by-path";
const BY_ID: &str = "/dev/serial/by-id";
const RAW_BYTES: usize = 96;
/// Each gets a thread.
const MAX_PORTS: usize = 128;

#[derive(clap::Args)]
pub struct Args {
    /// Serial ports to look at, in place of every USB one
    ports: Vec<PathBuf>,
    /// Look at the ports that this rig file names
    #[arg(long, value_name = "FILE", conflicts_with = "ports")]
    rig: Option<PathBuf>,
    /// The boards' rate, in place of trying the usual ones
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..))]
    baud: Option<u32>,
}

#[derive(Default, Serialize)]
struct Entry {
    port: String,
    /// `hand`, `board`, `unknown`, `silent` or `unusable`.
    kind: &'static str,
    notes: Vec<String>,
    /// The first bytes that came, in hexadecimal.
    raw: Option<String>,
    table: Option<String>,
}

pub fn run(args: &Args, json: bool) -> Result<()> {
    let ports = ports(args)?;
    if ports.len() > MAX_PORTS {
        bail!("there are {} ports, expected {MAX_PORTS} at most; name only the rig's", ports.len());
    }
    eprintln!("listening to {} serial ports", ports.len());
    let found: Vec<Found> = std::thread::scope(|scope| {
        let probes: Vec<_> =
            ports.iter().map(|(path, may_ping)| scope.spawn(|| port::examine(path, *may_ping, args.baud))).collect();
        probes.into_iter().map(|probe| probe.join().expect("a probe does not panic")).collect()
    });
    let mut next_node = [0, 32];
    let entries: Vec<_> = ports.keys().zip(found).map(|(path, found)| describe(path, found, &mut next_node)).collect();
    let cameras = rgbs_realsense::connected().map_err(|error| error.to_string());

    let mut text = String::new();
    for Entry { port, notes, table, .. } in &entries {
        let comments = notes.iter().map(|note| format!("#   {note}\n")).collect::<String>();
        text += &format!("# {}\n{comments}{}\n", port.escape_debug(), table.as_deref().unwrap_or_default());
    }
    if entries.is_empty() {
        text += &format!("# No USB serial port is in {BY_PATH}: plug in the hand and the boards.\n\n");
    }
    text += &match cameras.as_deref() {
        Ok([]) => "# No RealSense camera was found: check the cables and the udev rules.\n".into(),
        Ok(offers) => offers.iter().map(camera).collect(),
        Err(error) => format!("# Cameras: {error}.\n"),
    };
    text += "# No network is searched: the arm's address is on its control box's label.";
    let report = json!({ "ports": entries, "cameras": cameras.as_deref().unwrap_or_default(), "camera_error": cameras.as_ref().err() });
    crate::output::print(json, &report, &text);
    Ok(())
}

/// Each with whether it may be sent a servo's ping. Other people's devices are only listened to.
fn ports(args: &Args) -> Result<BTreeMap<PathBuf, bool>> {
    if let Some(path) = &args.rig {
        let rig = Rig::load(from_disk, path)?;
        let wiring = rig.wiring()?;
        port_check(&rig)().map_err(|why| miette!("{why}"))?;
        let boards = wiring.boards.iter().map(|board| (board.port.clone(), false));
        return Ok(boards.chain([(wiring.hand.port.clone(), true)]).collect());
    }
    if !args.ports.is_empty() {
        return Ok(args.ports.iter().map(|port| (port.clone(), true)).collect());
    }
    let list = |folder: &str| std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let by_device = |link: PathBuf| Some((link.canonicalize().ok()?, (link, false)));
    let mut ports: BTreeMap<_, _> = list(BY_PATH).filter_map(by_device).collect();
    // The hand's adapter is an FTDI chip, whose ID holds a serial number.
    let adapters = list(BY_ID).filter(|link| link.to_string_lossy().contains("FTDI")).filter_map(by_device);
    ports.extend(adapters.map(|(device, (link, _))| (device, (link, true))));
    Ok(ports.into_values().collect())
}

/// `next_node` holds the next free node of the fingertips, and of the rest of the hand.
fn describe(path: &Path, found: Found, next_node: &mut [usize; 2]) -> Entry {
    let port = std::path::absolute(path).unwrap_or(path.into()).display().to_string();
    let port_line = format!("port = {}\n", Value::from(&port));
    let entry = |kind, note: &str| Entry { port: port.clone(), kind, notes: vec![note.into()], ..Entry::default() };
    match found {
        Found::Unusable(why) => entry("unusable", &why.replace(char::is_control, " ")),
        Found::Silent => entry("silent", "nothing came; check its power, or name the port to have it pinged as a hand"),
        Found::Servos { baud, servos } => {
            let mut entry = entry("hand", &format!("{} servos answer at {baud} baud", servos.len()));
            entry.notes.extend(port::servo_problems(baud, &servos));
            let model = servos.values().flatten().next().map(|model| json!(model));
            Entry { table: model.map(|model| format!("[hand]\n{port_line}model = {model}\nbaud = {baud}\n")), ..entry }
        }
        Found::Stream { baud, bytes, framing } => {
            let mut entry = match &framing {
                Some(framing) => {
                    entry("board", &format!("{framing} at {baud} baud; `rgbs calibrate tactile` finds the nodes"))
                }
                None => entry(
                    "unknown",
                    &format!("no framing fits at {baud} baud; try `--baud`, or see docs/devices/tactile.md"),
                ),
            };
            let bytes = &bytes[..bytes.len().min(RAW_BYTES)];
            let raw = bytes.iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().join(" ");
            if framing.as_ref().is_none_or(|framing| preset(framing).is_none()) {
                entry.notes.extend([format!("bytes: {raw}"), format!("text:  {}", bytes.escape_ascii())]);
            }
            let table =
                framing.map(|framing| format!("[[board]]\n{port_line}baud = {baud}\n{}", board(&framing, next_node)));
            Entry { raw: Some(raw), table, ..entry }
        }
    }
}

fn preset(framing: &Framing) -> Option<Preset> {
    let Framing::Text(text) = framing else { return None };
    let fits =
        |preset: &Preset| preset.text() == Text { integers: text.integers && preset.text().integers, ..text.clone() };
    [Preset::Twintac, Preset::Fsr].into_iter().find(fits)
}

fn board(framing: &Framing, next_node: &mut [usize; 2]) -> String {
    let format = match (preset(framing), framing) {
        (Some(preset), _) => format!("preset = {}", json!(preset)),
        (None, Framing::Text(text)) => format!("text = {}", inline(text)),
        (None, Framing::Binary(binary)) => format!("binary = {}", inline(binary)),
    };
    let next = &mut next_node[usize::from(framing.channels() == 12)];
    let nodes: Vec<usize> = (*next..NODES).take(framing.channels()).collect();
    *next += nodes.len();
    let all = nodes.len() == framing.channels();
    let channels = if all { String::new() } else { format!("channels = {:?}\n", Vec::from_iter(0..nodes.len())) };
    format!("{format}\nnodes = {nodes:?}\n{channels}scale = 0.01\n")
}

fn inline(value: &impl Serialize) -> toml::Value {
    toml::Value::try_from(value).expect("a framing is a table")
}

fn camera(offer: &Offer) -> String {
    let warning = offer.usb_warning().map(|warning| format!("#   {warning}\n")).unwrap_or_default();
    let name = offer.to_string();
    format!(
        "# {}\n{warning}# In its [[camera]] table: serial = {}\n\n",
        name.escape_debug(),
        Value::from(&offer.serial)
    )
}
