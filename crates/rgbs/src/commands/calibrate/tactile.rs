//! `rgbs calibrate tactile`

use std::time::Duration;

use miette::{Result, bail, miette};
use rgbs::config::Rig;
use rgbs::daemon::calibration::protocol::{Heard, Touch, Wanted};
use rgbs::simulator::Act;
use rgbs_calibrate::touch::{Counts, Event, Finding, Flaw, Mapper};
use rgbs_camera::edit::set;
use rgbs_core::{NODES, Stamped, Time};
use rgbs_tactile::Tap;
use serde_json::json;

use super::files::{self, Written};
use super::operator::{self, Operator};
use super::session::{self, Session};

const TARE: Duration = Duration::from_secs(1);
/// A board that is silent for this long would pass for dead nodes.
const SILENCE: Duration = Duration::from_secs(2);
/// More than half a fingertip is a board, a cable or a misunderstanding.
const MOST_LOST: usize = 4;

#[derive(clap::Args)]
pub struct Args {
    /// Press only these nodes, such as index_0,palm_2
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    only: Vec<String>,
    /// A node that is not felt within this long is taken for dead
    #[arg(long, value_name = "SECONDS", default_value_t = 20, value_parser = clap::value_parser!(u64).range(1..=600))]
    patience: u64,
    #[command(flatten)]
    operator: operator::Args,
}

/// Every board's newest counts, each under the node that its channel feeds at present.
struct Channels {
    /// By board.
    taps: Vec<Vec<Tap>>,
    heard: Vec<Option<Time>>,
    counts: Counts,
}

impl Channels {
    fn merge(&mut self, heard: Heard) -> Result<Vec<Stamped<Counts>>> {
        let mut merged = Vec::new();
        for Touch { board, time, counts } in heard.touch {
            self.taps[board].iter().zip(counts).for_each(|(tap, count)| self.counts[tap.node] = count);
            self.heard[board] = Some(time);
            merged.extend((!self.heard.contains(&None)).then_some(Stamped { time, value: self.counts }));
        }
        match self.heard.iter().position(|last| last.is_none_or(|last| heard.now - last > SILENCE)) {
            Some(board) => {
                bail!("tactile board {} sends no data, so nothing was changed; see `rgbs status`", board + 1)
            }
            None => Ok(merged),
        }
    }

    fn untouched(&mut self, session: &Session) -> Result<Vec<Counts>> {
        Ok(self.merge(session.listen(TARE)?)?.into_iter().map(|sample| sample.value).collect())
    }

    /// Its board, and its place there.
    fn find(&self, channel: usize) -> (usize, Tap) {
        let on = |(board, taps): (usize, &Vec<Tap>)| Some((board, *taps.iter().find(|tap| tap.node == channel)?));
        self.taps.iter().enumerate().find_map(on).expect("the boards feed every node")
    }

    /// In the unit of the readings, to three digits.
    fn limit(&self, finding: &Finding) -> Option<f64> {
        format!("{:.2e}", (finding.counts? * self.find(finding.channel).1.scale).abs()).parse().ok()
    }
}

pub fn run(args: &Args, json: bool) -> Result<()> {
    let rig = session::connect()?;
    let (operator, asked) = (Operator::new(&args.operator, &rig)?, chosen(&args.only, &rig)?);
    files::require_writable(&[&rig.file.path, &rig.nodes_file().path])?;
    let taps = rig.wiring()?.taps()?;
    let mut channels = Channels { heard: vec![None; taps.len()], taps, counts: [0.0; NODES] };

    let session = Session::open(Wanted { touch: true, ..Wanted::default() })?;
    operator.agree(
        "Nothing will move. Touch nothing until the first node is named. Then press each node with a pencil's eraser, \
         as hard as the hardest grip that you expect, until it is felt.",
    )?;
    let mut mapper = Mapper::new(&channels.untouched(&session)?, &asked, Duration::from_secs(args.patience));
    press_each(&mut mapper, &mut channels, &session, &operator, &rig)?;
    eprintln!("Touch nothing.");
    session.listen(TARE / 2)?;
    let (boards, bodies) =
        (std::array::from_fn(|at| channels.find(at).0), rig.nodes.0.each_ref().map(|node| node.body));
    let found = mapper.finish(&channels.untouched(&session)?, &boards, &bodies);
    drop(session);

    let written = save(&rig, &channels, &found, args.only.is_empty())?;
    let (mut nodes, mut text) = (Vec::new(), String::from("node          board  channel    limit\n"));
    for (node, finding) in rig.nodes.0.iter().zip(&found).filter(|(_, at)| at.counts.is_some() || at.flaw.is_some()) {
        let ((board, Tap { channel, .. }), limit) = (channels.find(finding.channel), channels.limit(finding));
        nodes.push(
            json!({ "name": node.name, "board": board + 1, "channel": channel, "limit": limit, "flaw": finding.flaw }),
        );
        let (limit, flaw) = (limit.map_or("-".into(), |limit| limit.to_string()), finding.flaw.map(explain));
        text += &format!("{:<13} {:>5} {channel:>8} {limit:>8}  {}\n", node.name, board + 1, flaw.unwrap_or_default());
    }
    let (grip, lowest) =
        (rig.limits.settings().grip, found.iter().filter_map(|at| channels.limit(at)).reduce(f64::min));
    if let Some(lowest) = lowest.filter(|lowest| *lowest > grip) {
        text +=
            &format!("note: every press read {lowest} or more, and `limits.grip` is {grip}; set it in the same unit\n");
    }
    written.conclude(json, json!({ "nodes": nodes }), text)?;
    let flawed = rig.nodes.0.iter().zip(&found).filter(|(_, finding)| finding.flaw.is_some());
    match flawed.map(|(node, _)| node.name.as_str()).collect::<Vec<_>>().join(",") {
        names if names.is_empty() => Ok(()),
        names => bail!("some nodes are faulty; mend them, then run `rgbs calibrate tactile --only {names}`"),
    }
}

fn chosen(names: &[String], rig: &Rig) -> Result<Vec<usize>> {
    let known: Vec<&String> = rig.nodes.0.iter().map(|node| &node.name).collect();
    match names.iter().find(|name| !known.contains(name)) {
        Some(name) => Err(miette!("there is no node {name:?}; the rig has {known:?}")),
        None => Ok((0..NODES).filter(|&node| names.is_empty() || names.contains(known[node])).collect()),
    }
}

fn press_each(
    mapper: &mut Mapper,
    channels: &mut Channels,
    session: &Session,
    operator: &Operator,
    rig: &Rig,
) -> Result<()> {
    while mapper.left() > 0 {
        for sample in channels.merge(session.next()?)? {
            let Some(event) = mapper.push(&sample) else { continue };
            operator.act(if let Event::Ask(node) = event { Act::Press { node } } else { Act::Away })?;
            match event {
                Event::Ask(node) => eprint!("Press {} ({} to go): ", rig.nodes.0[node].name, mapper.left()),
                Event::Felt => eprint!("felt, let go: "),
                Event::Found(press) => {
                    let (board, tap) = channels.find(press.channel);
                    eprintln!("board {}, channel {}", board + 1, tap.channel);
                }
                Event::Unclear => eprintln!("no one channel stood out; aim at its middle"),
                Event::Taken(other) => eprintln!("that was the channel of {}", rig.nodes.0[other].name),
                Event::NotReleased => eprintln!("the reading did not come back"),
                Event::Silent => eprintln!("nothing was felt"),
            }
        }
        if mapper.lost() > MOST_LOST {
            bail!(
                "{} nodes were not found, expected {MOST_LOST} at most, so nothing was changed; check the boards' \
                 cables, and their `channels` and `dead_band` in the rig file",
                mapper.lost()
            );
        }
    }
    Ok(())
}

fn explain(flaw: Flaw) -> String {
    match flaw {
        Flaw::Dead => "DEAD: no press reached it; check its lead".into(),
        Flaw::Stuck { count } => format!("STUCK at the count {count}; look for a short, or something that pinches it"),
        Flaw::Drifting { share } => {
            format!("DRIFTING: its rest moved by {:.0}% of its limit; let the board warm up", share * 100.0)
        }
    }
}

/// The map is written first: until the nodes lose their mark, nothing runs.
fn save(rig: &Rig, channels: &Channels, found: &[Finding; NODES], is_whole: bool) -> Result<Written> {
    let mut written = Written::default();
    written.edit(&rig.file.path, |file| {
        for (board, taps) in channels.taps.iter().enumerate() {
            let table = file.get_mut("board")?.get_mut(board)?.as_table_like_mut()?;
            let node = |tap: &Tap| found.iter().position(|at| at.channel == tap.node).expect("each channel is used");
            files::set_list(table, "nodes", &taps.iter().map(|tap| node(tap) as i64).collect::<Vec<_>>());
            let scale = |tap: &Tap| tap.scale.copysign(found[node(tap)].counts.unwrap_or(tap.scale));
            if taps.iter().any(|tap| scale(tap) != tap.scale) {
                files::set_list(table, "scale", &taps.iter().map(scale).collect::<Vec<_>>());
            }
        }
        Some(())
    })?;
    written.edit(&rig.nodes_file().path, |file| {
        for (node, limit) in found.iter().enumerate().filter_map(|(node, at)| Some((node, channels.limit(at)?))) {
            set(file.get_mut("nodes")?.get_mut(node)?.as_table_like_mut()?, "limit", limit);
        }
        let file = file.as_table_like_mut()?;
        if is_whole && file.contains_key("example") {
            set(file, "example", false);
        }
        Some(())
    })?;
    Ok(written)
}
