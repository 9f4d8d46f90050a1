//! Decides, for each thing that happens, whether and where the robot is steered.

use std::time::Duration;

use nalgebra::{UnitQuaternion, Vector3};
use rgbs_core::{ARM, HandJoints, Joints, Pilot, Time, join, split};
use rgbs_kinematics::{Finger, Model, Node, Pose};
use rgbs_safety::{Envelope, Limits, OPERATOR_SILENCE};

use crate::arm::{Arm, between, moved};
use crate::clutch::Clutch;
use crate::pickup::Pickup;
use crate::{Button, Config, Feedback, Glove, Hand, Input, Opened, Retargeter};

/// A message after a gap earns no larger step than this.
const MAX_STEP: Duration = Duration::from_millis(100);
/// A wrist that goes further than the first figure, and faster than the second, is a tracker's mistake. The first
/// allows for messages that the network has bunched.
const JUMP_M: (f64, f64) = (0.05, 2.0);
const JUMP_RAD: (f64, f64) = (0.4, 10.0);

pub enum Event<'a> {
    Connected,
    Message(&'a Input),
    /// One message of the Manus stream.
    Glove(&'a [u8]),
    Disconnected,
    /// Only time has passed.
    Tick,
}

/// What the control stage says of itself.
#[derive(Clone, Copy, Debug)]
pub struct Robot {
    pub pilot: Pilot,
    pub commanded: Joints,
    /// It will never again follow this closing of the clutch, or an earlier one.
    pub spent: u64,
    pub holding: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    /// `clutch` numbers the closing of the clutch.
    Steer {
        clutch: u64,
        target: Joints,
    },
    Open,
}

pub struct Teleop {
    config: Config,
    silence: Duration,
    arm: Arm,
    hand: Hand,
    retargeter: Retargeter,
    glove: Option<Glove>,
    clutch: Clutch<Box<Drive>>,
    closings: u64,
    /// The connected device's newest message.
    newest: Option<(Time, Input)>,
    pressed: Vec<Button>,
}

/// What lasts for one closing of the clutch.
struct Drive {
    base_from_room: UnitQuaternion<f64>,
    wrist: Option<Pose>,
    wanted: Pose,
    target: Joints,
    source: Source,
    pickup: Pickup,
}

#[derive(Clone, Copy, PartialEq)]
enum Source {
    None,
    Angles,
    Fingertips,
    Glove,
}

impl Teleop {
    /// `slack` widens the deadlines of an emulated rig.
    pub fn new(config: &Config, model: &Model, nodes: &[Node], limits: Limits, slack: u32) -> Self {
        let (hand, silence) = (Hand::new(model), OPERATOR_SILENCE * slack);
        Self {
            config: config.clone(),
            silence,
            arm: Arm { model: model.clone(), envelope: Envelope::new(model, nodes), limits },
            retargeter: Retargeter::new(&hand),
            hand,
            glove: config.manus.as_ref().map(|manus| Glove::new(manus, silence)),
            clutch: Clutch::Blocked(Opened::Disconnected),
            closings: 0,
            newest: None,
            pressed: Vec::new(),
        }
    }

    pub fn step(&mut self, now: Time, event: Event, robot: &Robot) -> Option<Action> {
        let was_closed = self.is_closed();
        // Before the event, so that a message which ends a silence does not hide it.
        if let Some(reason) = self.lapse(now, robot) {
            self.clutch = Clutch::Blocked(reason);
        }
        let mut action = None;
        match event {
            Event::Connected => (self.clutch, self.newest) = (Clutch::Blocked(Opened::Connected), None),
            Event::Disconnected => (self.clutch, self.newest) = (Clutch::Blocked(Opened::Disconnected), None),
            Event::Glove(bytes) => self.glove.iter_mut().for_each(|glove| glove.receive(now, bytes)),
            Event::Message(input) if input.check().is_err() => self.clutch = Clutch::Blocked(Opened::Invalid),
            Event::Message(input) if self.newest.as_ref().is_none_or(|(_, last)| input.sequence > last.sequence) => {
                action = self.obey(now, input, robot).unwrap_or_else(|reason| {
                    self.clutch = Clutch::Blocked(reason);
                    None
                });
                self.newest = Some((now, input.clone()));
            }
            Event::Message(_) | Event::Tick => {}
        }
        action.or((was_closed && !self.is_closed()).then_some(Action::Open))
    }

    /// The buttons that have gone down since the last call.
    pub fn take_pressed(&mut self) -> Vec<Button> {
        std::mem::take(&mut self.pressed)
    }

    /// Why the clutch must be released before it can close.
    pub fn blocked(&self) -> Option<Opened> {
        if let Clutch::Blocked(reason) = self.clutch { Some(reason) } else { None }
    }

    pub fn feedback(&self, robot: &Robot, text: &str) -> Feedback {
        Feedback {
            pilot: robot.pilot,
            hint: self.hint(robot),
            text: text.into(),
            gloves: self.glove.is_some(),
            commanded: robot.commanded,
            palm: self.arm.palm(&robot.commanded).into(),
        }
    }

    fn hint(&self, robot: &Robot) -> String {
        let is_held = self.newest.as_ref().is_some_and(|(_, input)| input.clutch);
        match (&self.clutch, &self.glove) {
            (Clutch::Blocked(reason @ (Opened::GloveSilent | Opened::GloveFrozen)), Some(glove)) => {
                format!("{reason}. {}", glove.advice())
            }
            (Clutch::Blocked(reason), _) if is_held => format!("{reason}. Release the clutch."),
            (Clutch::Blocked(reason), _) => format!("{reason}."),
            (Clutch::Released, _) if robot.pilot == Pilot::Policy => "Hold the clutch to take over.".into(),
            (Clutch::Released, _) if robot.pilot == Pilot::None => "Wait for the robot.".into(),
            (Clutch::Released, _) => "Hold the clutch to steer.".into(),
            (Clutch::Closed(drive), _) => {
                let advice = |(finger, close): (usize, bool)| {
                    format!("{} {}", if close { "close" } else { "open" }, Finger::ALL[finger].name())
                };
                let waiting: Vec<String> = drive.pickup.waiting().map(advice).collect();
                if waiting.is_empty() { "Steering.".into() } else { format!("Match the grip: {}.", waiting.join(", ")) }
            }
        }
    }

    fn is_closed(&self) -> bool {
        matches!(self.clutch, Clutch::Closed(_))
    }

    /// What opens the clutch without any message.
    fn lapse(&self, now: Time, robot: &Robot) -> Option<Opened> {
        let (time, input) = self.newest.as_ref()?;
        if now - *time > self.silence {
            return Some(Opened::Silence);
        }
        let glove = self.glove.as_ref().filter(|_| self.source(input) == Source::Glove);
        let spent = (self.is_closed() && robot.spent >= self.closings).then_some(Opened::Robot);
        glove.and_then(|glove| glove.fingertips(now).err()).or(spent)
    }

    fn source(&self, input: &Input) -> Source {
        match input {
            Input { angles: Some(_), .. } => Source::Angles,
            Input { fingertips: Some(_), .. } => Source::Fingertips,
            _ if self.glove.is_some() => Source::Glove,
            _ => Source::None,
        }
    }

    fn obey(&mut self, now: Time, input: &Input, robot: &Robot) -> Result<Option<Action>, Opened> {
        self.press(input)?;
        if input.recentred {
            return Err(Opened::Recentred);
        }
        if !input.tracked {
            return Err(Opened::Untracked);
        }
        let fingers = self.fingers(now, input)?;
        let source = self.source(input);
        match &self.clutch {
            _ if !input.clutch => self.clutch = Clutch::Released,
            Clutch::Released => self.close(input, source, robot),
            Clutch::Blocked(_) | Clutch::Closed(_) => {}
        }
        let (Clutch::Closed(drive), Some((then, _))) = (&mut self.clutch, &self.newest) else { return Ok(None) };

        drive.move_wrist(input.wrist.map(Pose::from), (now - *then).as_secs_f64(), self.config.scale)?;
        let dt = (now - *then).min(MAX_STEP).as_secs_f64();
        let (arm, mut hand) = split(&drive.target);
        if std::mem::replace(&mut drive.source, source) != source {
            drive.pickup = Pickup::new(&self.hand, hand);
        }
        if let Some(operator) = fingers {
            let (goals, most) = (drive.pickup.step(&self.hand, &operator, robot.holding), self.arm.limits.motion());
            for (motor, angle) in hand.iter_mut().enumerate() {
                let ((lower, upper), most) = (self.hand.range(motor), most.of(ARM + motor).speed * dt);
                // A goal that was found outside the range may stay there.
                let goal = goals[motor].clamp(lower.min(*angle), upper.max(*angle));
                *angle = goal.clamp(*angle - most, *angle + most);
            }
        }
        drive.target = self.arm.step(&join(&arm, &hand), &mut drive.wanted, &robot.commanded, dt);
        Ok(Some(Action::Steer { clutch: self.closings, target: drive.target }))
    }

    /// A button that is already down on connecting was pressed for something else, but a stop always counts.
    fn press(&mut self, input: &Input) -> Result<(), Opened> {
        let before = self.newest.as_ref().map(|(_, before)| &before.buttons);
        let is_new = |button: &&Button| before.map_or(**button == Button::Stop, |down| !down.contains(button));
        let mut result = Ok(());
        for &button in input.buttons.iter().filter(is_new) {
            if !self.pressed.contains(&button) {
                self.pressed.push(button);
            }
            if matches!(button, Button::Home | Button::HandBack | Button::Stop) {
                result = Err(Opened::Button);
            }
        }
        result
    }

    /// Also while the clutch is open, so that the solver is already there when it closes.
    fn fingers(&mut self, now: Time, input: &Input) -> Result<Option<HandJoints>, Opened> {
        let tips = match (&self.glove, self.source(input)) {
            (Some(glove), Source::Glove) => Some(glove.fingertips(now)?),
            _ => input.fingertips,
        };
        let length = input.hand_length.unwrap_or(self.config.hand_length);
        Ok(input.angles.or_else(|| Some(self.retargeter.solve(&tips?, length))))
    }

    fn close(&mut self, input: &Input, source: Source, robot: &Robot) {
        self.closings = self.closings.max(robot.spent) + 1;
        self.clutch = Clutch::Closed(Box::new(Drive {
            base_from_room: UnitQuaternion::new(Vector3::z() * (self.config.facing - input.facing)),
            wrist: None,
            wanted: self.arm.palm(&robot.commanded),
            target: robot.commanded,
            source,
            pickup: Pickup::new(&self.hand, split(&robot.commanded).1),
        }));
    }
}

impl Drive {
    fn move_wrist(&mut self, wrist: Option<Pose>, seconds: f64, scale: f64) -> Result<(), Opened> {
        let (Some(before), Some(after)) = (std::mem::replace(&mut self.wrist, wrist), wrist) else { return Ok(()) };
        let (shift, turn) = between(&before, &after);
        if shift.norm() > JUMP_M.0 + JUMP_M.1 * seconds || turn.norm() > JUMP_RAD.0 + JUMP_RAD.1 * seconds {
            return Err(Opened::Jump);
        }
        self.wanted = moved(&self.wanted, self.base_from_room * shift * scale, self.base_from_room * turn);
        Ok(())
    }
}
