//! One sitting: takes that are started, and then kept or redone.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use miette::{IntoDiagnostic, Result, bail};
use rgbs::daemon::protocol::{Request, StatusReport, call};
use rgbs::daemon::recorder::client::{Take, Verdict};
use rgbs::daemon::recorder::{Source, TakeReport};
use rgbs::daemon::teleop::{Arming, Button};
use rgbs::options::MAX_TAKE;
use rgbs::provenance::fresh_seed;
use rgbs::socket::describe;
use rgbs_pipeline::State;
use serde_json::{Value, json};

use super::input::{Input, KEYS, Wish};
use super::{Args, folder};

const POLL: Duration = Duration::from_millis(50);

pub struct Session<'a> {
    args: &'a Args,
    json: bool,
    /// The daemon's count as the sitting began. Any later stop ends it.
    stops: u64,
    arming: Option<Arming>,
    take: Option<Take>,
    /// One could not be written, which is a failure however the sitting ends.
    lost_take: bool,
    seed: u64,
    /// In the folder, with those of earlier days.
    episodes: usize,
    longest_take: Duration,
    /// What `redo` would set aside between takes, and what `undo` would bring back. Only this sitting's.
    last_kept: Option<PathBuf>,
    set_aside: Vec<PathBuf>,
    /// For the headset, once.
    caption: Option<String>,
    /// A script's next line waits until then.
    resume: Instant,
}

impl<'a> Session<'a> {
    pub fn open(args: &'a Args, json: bool) -> Result<Self> {
        let folder = folder::check(&args.dir)?;
        if let Some(span) = args.seconds.filter(|span| *span > folder.longest_take) {
            bail!(
                "--seconds is {span:?}, expected {} s at most for images of this size",
                folder.longest_take.as_secs()
            );
        }
        let mut session = Self {
            args,
            json,
            stops: call::<StatusReport>(&Request::Status)?.stops,
            arming: (!args.policy || args.takeover).then(Arming::begin).transpose()?,
            take: None,
            lost_take: false,
            seed: args.seed.unwrap_or(if args.policy { fresh_seed() } else { 0 }),
            episodes: folder.episodes,
            longest_take: folder.longest_take,
            last_kept: None,
            set_aside: Vec::new(),
            caption: None,
            resume: Instant::now(),
        };
        let mut text = format!("task {:?}; {} holds {} episodes\n", folder.task, args.dir.display(), folder.episodes);
        folder.notes.iter().for_each(|note| text += &format!("note: {note}\n"));
        text += &session.arming.as_ref().map_or(String::new(), Arming::instructions);
        let invitation = session.arming.as_ref().map(|arming| &arming.invitation);
        session.tell("ready", json!({ "task": folder.task, "notes": folder.notes, "invitation": invitation }), &text);
        Ok(session)
    }

    pub fn run(&mut self, input: &Input) -> Result<()> {
        if input.is_terminal() {
            eprintln!("{KEYS}");
        }
        // Quitting stops the robot, which is then no error.
        let ended =
            self.serve(input).or_else(|error| if input.has_ended() && !self.lost_take { Ok(()) } else { Err(error) });
        let saved = if self.take.is_some() { self.end(self.cut_short(), input) } else { Ok(()) };
        self.arming = None;
        self.tell("done", json!({}), &format!("{} holds {} episodes", self.args.dir.display(), self.episodes));
        saved.and(ended)
    }

    /// A policy's run that was cut short is worth replaying. An operator's is not worth learning from.
    fn cut_short(&self) -> Verdict {
        if self.args.policy { Verdict::Fail } else { Verdict::SetAside }
    }

    /// Until it is told to quit, or the robot is stopped or faults.
    fn serve(&mut self, input: &Input) -> Result<()> {
        while !input.has_ended() {
            let typed = input.next(self.resume, POLL);
            let pulled = self.take.as_mut().map(Take::pull).transpose();
            match pulled.inspect_err(|_| (self.take, self.lost_take) = (None, true))? {
                Some(piece) if piece.seconds > self.longest_take.as_secs_f64() + 1.0 => {
                    bail!(
                        "the take has lasted {} s, which is the limit for images of this size",
                        self.longest_take.as_secs()
                    )
                }
                piece => piece.and_then(|piece| piece.interruption).map_or(Ok(()), |why| bail!("{why}"))?,
            }
            self.require_no_interruption()?;
            let pressed = self.buttons()?.into_iter().map(|wish| (wish, true));
            for (wish, by_person) in typed.map(|wish| (wish, input.is_terminal())).into_iter().chain(pressed) {
                if wish == Wish::Quit || input.has_ended() {
                    return Ok(());
                }
                let had_take = self.take.is_some();
                let granted = self.grant(&wish, input);
                let ended_take = had_take && self.take.is_none();
                match granted {
                    // A take that could not be saved is more than a refusal.
                    Err(refusal) if by_person && !self.lost_take => {
                        self.tell("refused", json!({ "error": describe(&refusal) }), &describe(&refusal))
                    }
                    granted => granted?,
                }
                if ended_take || wish == Wish::Home {
                    break;
                }
            }
        }
        Ok(())
    }

    fn require_no_interruption(&self) -> Result<()> {
        // A take reports its own, with what its file says.
        if self.take.is_some() {
            return Ok(());
        }
        match call(&Request::Status)? {
            StatusReport { state: State::Faulted, cause: Some(cause), .. } => bail!("{}", cause.sentence()),
            StatusReport { stops, .. } if stops != self.stops => bail!("the robot was stopped"),
            _ => Ok(()),
        }
    }

    fn move_by(&self, request: Request) -> Result<StatusReport> {
        call(&request.unless_stopped(self.stops))
    }

    /// What was pressed while the robot moved or a take was saved was not meant for now.
    fn forget_presses(&mut self, input: &Input) {
        input.forget_keys();
        // If the arming has ended, the next poll says so.
        let _ = self.buttons();
    }

    fn buttons(&mut self) -> Result<Vec<Wish>> {
        let Some(arming) = &self.arming else { return Ok(Vec::new()) };
        let wish = |button| match button {
            Button::Keep => Some(Wish::Advance),
            Button::Redo => Some(Wish::Redo),
            Button::Home => Some(Wish::Home),
            Button::HandBack | Button::Stop => None,
        };
        Ok(arming.poll(self.caption.take().as_deref())?.pressed.into_iter().filter_map(wish).collect())
    }

    fn grant(&mut self, wish: &Wish, input: &Input) -> Result<()> {
        match (wish, self.take.is_some()) {
            (Wish::Start | Wish::Advance, false) => self.start()?,
            (Wish::Keep | Wish::Advance, true) => self.end(Verdict::Keep, input)?,
            (Wish::Fail, true) => self.end(Verdict::Fail, input)?,
            (Wish::Redo, true) => self.end(Verdict::SetAside, input)?,
            (Wish::Redo, false) => {
                let Some(kept) = &self.last_kept else { bail!("there is no take to redo") };
                let path = rgbs_record::set_aside(kept).into_diagnostic()?;
                (self.episodes, self.last_kept) = (self.episodes.saturating_sub(1), None);
                self.acknowledge(Verdict::SetAside, path, None);
            }
            (Wish::Undo, _) => {
                let Some(aside) = self.set_aside.last() else { bail!("no take has been set aside in this sitting") };
                let path = rgbs_record::restore(aside).into_diagnostic()?;
                self.set_aside.pop();
                self.episodes += 1;
                self.tell("restored", file(&path), &format!("brought back {}", path.display()));
                self.last_kept = Some(path);
            }
            (Wish::Home, false) => {
                let homed = self.move_by(Request::Home);
                self.forget_presses(input);
                homed?;
                self.tell("home", json!({}), "at the start pose");
            }
            (Wish::Wait(span), _) => self.resume = Instant::now() + *span,
            (Wish::Start | Wish::Home, true) => bail!("a take is under way; keep or redo it first"),
            (Wish::Keep | Wish::Fail, false) => bail!("no take is under way; start one first"),
            (Wish::Unknown(line), _) => bail!(
                "{line:?} is no command, expected start, keep, fail, redo, undo, home, quit, or wait and 0 to {} seconds",
                MAX_TAKE.as_secs()
            ),
            (Wish::Quit, _) => {}
        }
        Ok(())
    }

    fn start(&mut self) -> Result<()> {
        let &Args { ref dir, policy, shadow, speed, .. } = self.args;
        // The task may have been switched since the last take.
        self.episodes = folder::check(dir)?.episodes;
        let take = Take::begin(dir, if policy { Source::Policy } else { Source::Teleoperation }, self.seed, speed)?;
        if policy {
            if let Err(refusal) = self.move_by(Request::RecordStart { speed, shadow, seed: Some(self.seed) }) {
                take.discard();
                return Err(refusal);
            }
            self.seed = self.seed.wrapping_add(1);
        }
        self.tell("recording", file(take.path()), &format!("recording episode {}", self.episodes + 1));
        self.take = Some(take);
        Ok(())
    }

    fn end(&mut self, verdict: Verdict, input: &Input) -> Result<()> {
        let ended = self.take.take().expect("a take is under way").end(verdict, self.cut_short());
        let (verdict, path, report) = ended.inspect_err(|_| self.lost_take = true)?;
        self.forget_presses(input);
        // After a redone take, a second press must not reach back to the good one before it.
        self.last_kept = (verdict != Verdict::SetAside).then(|| path.clone());
        self.episodes += usize::from(verdict != Verdict::SetAside);
        self.acknowledge(verdict, path, Some(report));
        Ok(())
    }

    fn acknowledge(&mut self, verdict: Verdict, path: PathBuf, report: Option<TakeReport>) {
        let (event, said) = match verdict {
            Verdict::Keep => ("kept", "kept"),
            Verdict::Fail => ("failed", "kept, not as a success,"),
            Verdict::SetAside => ("set_aside", "set aside"),
        };
        let mut text = format!("{said} {}", path.display());
        let mut caption = format!("{}; {} in the folder", said.trim_end_matches(','), self.episodes);
        if let Some(TakeReport { seconds, observations, warnings, .. }) = &report {
            text += &format!(": {seconds:.1} s, {observations} observations");
            warnings.iter().for_each(|warning| text += &format!("\n  warning: {warning}"));
            caption += &warnings.first().map_or(String::new(), |warning| format!(". Warning: {warning}"));
        }
        self.tell(event, json!({ "file": path.display().to_string(), "report": report }), &text);
        self.caption(&caption);
        self.set_aside.extend((verdict == Verdict::SetAside).then_some(path));
    }

    fn tell(&mut self, event: &str, mut fields: Value, text: &str) {
        (fields["event"], fields["episodes"]) = (event.into(), self.episodes.into());
        crate::output::print(self.json, &fields, text);
        self.caption(text.lines().next().unwrap_or_default());
    }

    fn caption(&mut self, text: &str) {
        self.caption = Some(text.chars().take(rgbs_teleop::MAX_TEXT_CHARS).collect());
    }
}

fn file(path: &Path) -> Value {
    json!({ "file": path.display().to_string() })
}
