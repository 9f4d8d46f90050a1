//! The controller's state machine and registers. Where the maker is silent, it does what is harder for a client.

use rgbs_core::{ARM, ArmJoints, JointStates, Plant, Time, split};

use super::servo::Servo;
use super::{Firmware, Snapshot};
use crate::codec::{Condition, Message, Reduced, float_bytes, floats, joint_bytes, register, status};
use crate::codes::voids_joints;
use crate::geometry::{MAX_SPEED_RAD_S, NOMINAL_ORIGINS, RANGES_RAD, flange_pose, widest_gap};

const PAST_LIMIT_ERROR: u8 = 23;
const SPEED_ERROR: u8 = 24;
const TOOL_SPEED_ERROR: u8 = 60;
const BAD_PARAMETER_WARNING: u8 = 12;
const UNKNOWN_REGISTER_WARNING: u8 = 13;
/// What a servo whose fault is cued reports: it is too far from its target.
const SERVO_CODE: u8 = 23;
/// A larger step between targets raises C24. The real figure is not published; this is 50 ms at full speed.
const MAX_JUMP_RAD: f64 = 0.157;
const HEARTBEAT_PROTOCOL: u16 = 1;
const TEXT_LENGTH: usize = 40;

/// Cued behaviour that lasts until the emulator is made healthy.
#[derive(Default)]
pub(super) struct Quirks {
    pub ignored: Option<u8>,
    pub is_simulated: bool,
    is_stop_pressed: bool,
}

pub(super) struct Controller {
    pub firmware: Firmware,
    pub quirks: Quirks,
    pub now: Time,
    /// When the clock in the reports was last reset.
    pub booted: Option<Time>,
    pub error: u8,
    pub warning: u8,
    pub motors_on: bool,
    pub payload: [f32; 4],
    pub sensitivity: u8,
    pub reduced: Reduced,
    /// Speeds and ranges wait here until reduced mode is switched again.
    staged: Reduced,
    state: u8,
    mode: u8,
    sensed: JointStates,
    servo: Servo,
    target: Option<ArmJoints>,
    targets: u64,
}

impl Controller {
    pub fn new(firmware: Firmware) -> Self {
        let ranges = RANGES_RAD.map(|range| range.map(|end| end as f32));
        let joint_speed = MAX_SPEED_RAD_S as f32;
        let reduced = Reduced { is_on: false, tool_speed: 1000.0, joint_speed, ranges, rebounds: true };
        Self {
            firmware,
            quirks: Quirks::default(),
            now: Time(0),
            booted: None,
            error: 0,
            warning: 0,
            motors_on: false,
            payload: [0.0; 4],
            sensitivity: 0,
            reduced,
            staged: reduced,
            state: Condition::STOPPED,
            mode: Condition::PLANNED_MODE,
            sensed: JointStates::default(),
            servo: Servo::default(),
            target: None,
            targets: 0,
        }
    }

    pub fn step(&mut self, now: Time, plant: &mut dyn Plant) {
        (self.now, self.sensed) = (now, plant.joints());
        if self.servo.drive(now, plant).is_err() {
            self.raise(TOOL_SPEED_ERROR);
        }
    }

    pub fn condition(&self) -> Condition {
        let is_moving = self.is_ready() && self.servo.is_moving();
        Condition { state: if is_moving { Condition::MOVING } else { self.state }, mode: self.mode }
    }

    fn is_ready(&self) -> bool {
        self.state == Condition::IDLE
    }

    /// Position, velocity and torque. Servos that are off or broken read as zero.
    pub fn measured(&self) -> [ArmJoints; 3] {
        let JointStates { position, velocity, torque } = &self.sensed;
        if voids_joints(self.error) { [[0.0; ARM]; 3] } else { [position, velocity, torque].map(|all| split(all).0) }
    }

    /// This leads the measured joints, and does not change when the arm is pushed.
    pub fn commanded(&self) -> ArmJoints {
        self.servo.newest().unwrap_or(split(&self.sensed.position).0)
    }

    /// A status and a code for each of eight servos.
    pub fn servo_codes(&self) -> Vec<u8> {
        (11..19).flat_map(|code| if self.error == code { [1, SERVO_CODE] } else { [0, 0] }).collect()
    }

    pub fn snapshot(&self) -> Snapshot {
        let (Condition { state, mode }, Self { error, warning, motors_on, target, targets, .. }) =
            (self.condition(), self);
        Snapshot {
            state,
            mode,
            error: *error,
            warning: *warning,
            motors_on: *motors_on,
            target: *target,
            targets: *targets,
        }
    }

    pub fn raise(&mut self, code: u8) {
        if code != 0 {
            self.stop(Condition::STOPPED);
            (self.error, self.mode) = (code, Condition::PLANNED_MODE);
            self.motors_on &= !voids_joints(code);
            self.quirks.is_stop_pressed |= code <= 3;
        }
    }

    pub fn take_over(&mut self) {
        self.stop(Condition::CHANGED);
        self.mode = Condition::PLANNED_MODE;
    }

    fn stop(&mut self, state: u8) {
        if self.condition().is_ready_in(Condition::SERVO_MODE) {
            self.servo.hold(&split(&self.sensed.position).0);
        }
        self.state = if self.error == 0 { state } else { Condition::STOPPED };
    }

    fn clear_error(&mut self) {
        if !self.quirks.is_stop_pressed {
            self.error = 0;
        }
    }

    pub fn answer(&mut self, request: Message) -> Option<Message> {
        if request.protocol == HEARTBEAT_PROTOCOL {
            return None;
        }
        // A payload is queued, so the stop that it causes comes after its reply.
        let is_queued = request.register == register::SET_PAYLOAD && self.is_ready();
        let parameters = if self.quirks.ignored == Some(request.register) {
            Some(vec![])
        } else {
            self.get(request.register, &request.body)
                .or_else(|| self.set(request.register, &request.body).map(|()| vec![]))
        };
        let bits = [
            (self.error != 0, status::ERROR),
            (self.warning != 0, status::WARNING),
            (!self.is_ready() && !is_queued, status::NOT_READY),
            (parameters.is_none(), status::INVALID),
        ];
        let status = bits.into_iter().filter(|(is_set, _)| *is_set).map(|(_, bit)| bit).sum();
        Some(Message { body: [vec![status], parameters.unwrap_or_default()].concat(), ..request })
    }

    fn get(&self, register: u8, parameters: &[u8]) -> Option<Vec<u8>> {
        let text = |text: &str| text.bytes().chain(std::iter::repeat(0)).take(TEXT_LENGTH).collect();
        let pose = |joints: &ArmJoints| float_bytes(flange_pose(joints).map(|value| value as f32));
        Some(match (register, parameters) {
            (register::VERSION, []) => text(self.firmware.version()),
            (register::SERIALS, []) => text("XI130500EMU001\0AC130300EMU001"),
            (register::ORIGINS, []) if self.firmware == Firmware::Current => {
                let values = NOMINAL_ORIGINS.iter().flat_map(|origin| origin.xyz.into_iter().chain(origin.rpy));
                [vec![1, 6, 6], float_bytes(values.map(|value| value as f32).chain([0.0; 6]))].concat()
            }
            (register::STATE, []) => vec![self.condition().state],
            (register::QUEUE_DEPTH, []) => vec![0, 0],
            (register::CODES, []) => vec![self.error, self.warning],
            (register::POSE, []) => pose(&self.commanded()),
            (register::JOINTS, []) => joint_bytes(&self.commanded()),
            (register::JOINTS, &[count @ 1..=3]) => {
                self.measured()[..count.into()].iter().flat_map(joint_bytes).collect()
            }
            (register::FORWARD, _) => pose(&floats(parameters, 0)?.map(f64::from)),
            (register::IS_REDUCED, []) => vec![self.reduced.is_on.into()],
            (register::REDUCED, []) => self.reduced.to_bytes(),
            (register::SERVO_CODES, []) => self.servo_codes(),
            _ => return None,
        })
    }

    /// `None`, with a warning latched, if the request makes no sense.
    fn set(&mut self, register: u8, parameters: &[u8]) -> Option<()> {
        let warning = std::mem::replace(&mut self.warning, BAD_PARAMETER_WARNING);
        match (register, parameters) {
            (register::ENABLE, &[1..=8, on]) => {
                self.stop(Condition::STOPPED);
                self.motors_on = on != 0 && !voids_joints(self.error);
            }
            (register::SET_STATE, [0]) => {
                self.clear_error();
                if self.motors_on && self.error == 0 {
                    self.state = Condition::IDLE;
                }
            }
            (register::SET_STATE, &[state @ (3 | 4 | 6)]) => self.stop(state.min(Condition::STOPPED)),
            (register::CLEAR_ERROR, []) => {
                self.clear_error();
                self.stop(Condition::STOPPED);
            }
            (register::SET_MODE, &[mode @ 0..=7] | &[mode @ 0..=7, _]) => {
                self.stop(Condition::CHANGED);
                self.mode = mode;
            }
            (register::SERVO, _) => self.follow(floats(parameters, 0)?.map(f64::from)),
            // The SDK takes this for a motion, which a controller that is not ready discards.
            (register::SET_PAYLOAD, _) if !self.is_ready() => {}
            (register::SET_PAYLOAD, _) => {
                self.payload = floats(parameters, 0)?;
                self.stop(Condition::CHANGED);
            }
            (register::SET_SENSITIVITY, &[level @ 0..=5]) => {
                self.sensitivity = level;
                self.stop(Condition::CHANGED);
            }
            (register::SET_TOOL_SPEED, _) => [self.staged.tool_speed] = floats(parameters, 0)?,
            (register::SET_JOINT_SPEED, _) => [self.staged.joint_speed] = floats(parameters, 0)?,
            (register::SET_RANGES, _) => self.staged.ranges = Reduced::ranges(parameters)?,
            (register::SET_REDUCED, &[on]) => {
                self.reduced = Reduced { is_on: on != 0, rebounds: self.reduced.rebounds, ..self.staged };
            }
            (register::SET_REBOUND, &[on]) => self.reduced.rebounds = on != 0,
            (register::CLEAR_WARNING, []) | (register::FEEDBACK_MARK | register::SET_FEEDBACK, _) => {}
            (register::ENABLE | register::SET_STATE | register::SET_MODE | register::SET_SENSITIVITY, _) => {
                return None;
            }
            _ => {
                self.warning = UNKNOWN_REGISTER_WARNING;
                return None;
            }
        }
        self.warning = if register == register::CLEAR_WARNING { 0 } else { warning };
        Some(())
    }

    fn follow(&mut self, target: ArmJoints) {
        if !self.condition().is_ready_in(Condition::SERVO_MODE) {
            return;
        }
        let is_inside = |j: usize| {
            let within = |[lower, upper]: [f32; 2]| (lower..=upper).contains(&(target[j] as f32));
            within(RANGES_RAD[j].map(|end| end as f32)) && (!self.reduced.is_on || within(self.reduced.ranges[j]))
        };
        let from = self.commanded();
        if !(0..ARM).all(is_inside) {
            self.raise(PAST_LIMIT_ERROR);
        } else if widest_gap(&from, &target).1 > MAX_JUMP_RAD {
            self.raise(SPEED_ERROR);
        } else {
            self.servo.aim(self.now, &from, &target);
            (self.target, self.targets) = (Some(target), self.targets + 1);
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::codec::{Channel, Frame, StatusReport};

    #[test]
    fn any_request_is_answered_and_leaves_the_reports_readable() {
        let (mut controller, mut random) = (Controller::new(Firmware::Current), rand_pcg::Pcg32::seed_from_u64(6));
        for id in 0..50_000 {
            let (length, most) = ([0, 1, 2, 4, 16, 40, 56][random.random_range(0..7)], [8, 255][usize::from(id % 2)]);
            let body = (0..length).map(|_| random.random_range(0..=most)).collect();
            let request = Message { id, protocol: 2, register: random.random_range(0..64), body };
            let reply = controller.answer(request.clone()).unwrap();
            assert_eq!((reply.id, reply.register), (id, request.register));
            assert!(StatusReport::parse(&controller.report(Channel::Status)).is_some(), "after {request:?}");
        }
    }
}
