//! The controller's codes in words, each with its remedy. The numbers are those of the Python SDK 1.18.4.

const SUPPORT: &str = "ask UFACTORY's support";
const RESTART: &str = "press and release the emergency stop, then clear; if it comes back, ask UFACTORY's support";
const FORCE_SENSOR: &str = "check the sensor and its cable, or switch it off in UFACTORY Studio";
const OTHER_CLIENT: &str = "another client planned this motion, so close it, then clear";
const LOAD: &str = "check that nothing blocks the arm and that the payload is within 5 kg, then clear";
const UNKNOWN: (&str, &str) = ("a code that this version does not know", "look it up in UFACTORY Studio");

/// With these errors the servos are unpowered or unreadable, and reported angles mean nothing.
pub(crate) fn voids_joints(error: u8) -> bool {
    (1..=17).contains(&error)
}

pub fn error(code: u8) -> String {
    let servo = format!("the servo of joint{} has a fault", code.saturating_sub(10));
    let (meaning, remedy) = match code {
        1 => ("the control box's emergency stop is pressed", "release it, then clear"),
        2 => ("the control box's emergency input is open", "close both EI circuits, then clear"),
        3 => ("the three-position switch's emergency stop is pressed", "release it, then clear"),
        10 => ("a servo has a fault", "follow the servo's own code in the arm's warnings"),
        11..=17 => (servo.as_str(), "follow the servo's own code in the arm's warnings"),
        18 => ("the force sensor does not answer", FORCE_SENSOR),
        19 => ("the end effector does not answer", "a LEAP Hand does not use the tool port: choose none in Studio"),
        21 => ("the kinematics have no solution", "choose another path, then clear"),
        22 => {
            ("the arm would hit itself", "check the tool's shape in UFACTORY Studio, guide the arm clear, then clear")
        }
        23 => ("a joint is past its limit", "move it back from UFACTORY Studio, then clear"),
        24 => {
            ("the commanded speed is too high", "lower `limits.arm.speed` and check the network for gaps, then clear")
        }
        25 => ("planning failed", "close other clients, then clear"),
        26 => ("the controller missed its own deadline", RESTART),
        27 => ("a servo did not answer a command", RESTART),
        28 => ("the flange's board does not answer", RESTART),
        29 => ("the controller has a fault that it does not name", RESTART),
        30 => ("a joint moved faster than its limit", SUPPORT),
        31 => (
            "collision: a motor's current is not what the payload needs",
            "free the arm, or if it touched nothing check `arm.payload` and `arm.collision_sensitivity`, then clear",
        ),
        32 => ("three points do not make an arc", OTHER_CLIENT),
        33 => ("the control box's IO module has a fault", "check its wiring, then switch the box off and on"),
        34 => ("a recording ran past five minutes", "end it in UFACTORY Studio, then clear"),
        35 => ("the tool is outside the safety boundary", "guide it back in Studio's manual mode, then clear"),
        36 => ("too many delayed commands are waiting", OTHER_CLIENT),
        37 => ("the arm moved by itself in manual mode", "check the payload and the mounting direction, then clear"),
        38 => ("a joint is past its hard limit", "press the emergency stop and ask UFACTORY's support"),
        39 => ("the power board's processors do not answer each other", SUPPORT),
        40 => ("a joint path has no solution", OTHER_CLIENT),
        41 => ("the friction data are invalid", RESTART),
        42 => ("the calibration data are invalid", RESTART),
        50 => ("the force sensor cannot be read", FORCE_SENSOR),
        51 => ("the force sensor's mode cannot be set", FORCE_SENSOR),
        52 => ("the force sensor cannot be zeroed", FORCE_SENSOR),
        53 => ("the force sensor is overloaded", "take the load off it, then clear"),
        60 => {
            ("the tool moved too fast in servo mode", "lower `limits.arm.speed`, above all at long reach, then clear")
        }
        110 => ("the board in the arm's base does not answer", "check the arm's cables, then ask UFACTORY's support"),
        111 => ("a device on the control box's RS-485 port does not answer", "check its cable and power, then clear"),
        _ => UNKNOWN,
    };
    format!("xArm error C{code}, {meaning}; {remedy}")
}

pub fn warning(code: u8) -> String {
    let (meaning, remedy) = match code {
        11 => ("the command queue is full", "close other clients"),
        12 => ("a command had a bad parameter", "close other clients, or update the firmware"),
        13 => ("a command is unknown to this firmware", "close other clients, or update the firmware"),
        14 => ("a command has no solution", "close other clients, or choose another pose"),
        15 => ("the Modbus queue is full", "close clients that use the tool port"),
        _ => UNKNOWN,
    };
    format!("xArm warning {code}, {meaning}; {remedy}")
}

/// `joint` counts from 1.
pub fn servo(joint: usize, code: u8) -> String {
    let (meaning, remedy) = match code {
        10 => ("its current cannot be measured", RESTART),
        11 => ("its current is too high", RESTART),
        12 => ("it turned too fast", RESTART),
        14 => ("its target was too far away", RESTART),
        15 => ("it is too hot", "switch the arm off until it has cooled"),
        16 => ("its encoder did not start", "keep all force off the arm, and switch it off and on"),
        17 => ("its single-turn encoder has a fault", RESTART),
        18 => ("its multi-turn encoder has a fault", SUPPORT),
        19 => ("its encoder's battery is low", SUPPORT),
        20 => ("its drive chip has a fault", RESTART),
        21 => ("its drive chip did not start", RESTART),
        22 => ("its encoder is set up wrongly", SUPPORT),
        23 => ("it is too far from its target", LOAD),
        26 => ("it is past its upper limit", "move it back from UFACTORY Studio"),
        27 => ("it is past its lower limit", "move it back from UFACTORY Studio"),
        28 => ("it was commanded while off", "clear, then enable"),
        33 => ("its drive is overloaded", LOAD),
        34 => ("its motor is overloaded", LOAD),
        35 => ("its motor is of the wrong type", RESTART),
        36 => ("its drive is of the wrong type", RESTART),
        39 => ("its voltage is too high", "lower `limits.arm.acceleration`"),
        40 => ("its voltage is too low", "release the emergency stop, or lower `limits.arm.acceleration`"),
        49 => ("its memory cannot be read or written", RESTART),
        52 => ("it did not find its motor's angle", RESTART),
        58 => ("its torque commands stopped coming", "check the cables between control box and arm"),
        _ => UNKNOWN,
    };
    format!("the servo of joint{joint} reports S{code}, {meaning}; {remedy}")
}
