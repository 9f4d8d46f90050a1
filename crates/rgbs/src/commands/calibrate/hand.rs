//! `rgbs calibrate hand`

use std::time::Duration;

use miette::{Result, bail, miette};
use rgbs::daemon::calibration::protocol::Wanted;
use rgbs::simulator::Act;
use rgbs_calibrate::horns::{self, Horn};
use serde_json::json;

use super::operator::{Args, Operator};
use super::session::{self, Session};

/// For the operator to get a hand from the keyboard back to the fingers.
const SETTLE: Duration = Duration::from_millis(1500);

pub fn run(args: &Args, json: bool) -> Result<()> {
    let operator = Operator::new(args, &session::connect()?)?;
    let session = Session::open(Wanted::default())?;
    operator.agree(
        "Nothing will move. If the fingers are stiff, switch the hand's power off and on. Then hold the hand flat: \
         the fingers straight and side by side, and the thumb straight out to the side, in the palm's plane.",
    )?;
    operator.act(Act::Flat)?;
    let angles = session.listen(SETTLE)?.hand.pop().map(|(_, angles)| angles);
    let angles = angles.ok_or_else(|| miette!("the hand sends no data; `rgbs status` says why"))?;

    let (horns, mut text) = (horns::check(&angles), String::new());
    for (motor, (horn, angle)) in horns.iter().zip(angles).enumerate() {
        let problem = match horn {
            Horn::Right => continue,
            Horn::QuarterTurns(2) => "its horn is half a turn off; with the power off, refit it",
            Horn::QuarterTurns(_) => "its horn is a quarter turn off; with the power off, refit it",
            Horn::WholeTurns => "it has counted a whole turn; switch the hand's power off and on",
            Horn::NotFlat => "the joint is not flat, or its horn is loose; straighten it",
        };
        text +=
            &format!("motor {motor} ({}) reads {:.0} degrees: {problem}\n", horns::place(motor), angle.to_degrees());
    }
    let wrong = text.lines().count();
    if wrong == 0 {
        text = format!(
            "every motor is within {:.0} degrees of flat, so the horns are right",
            horns::FLAT_RAD.to_degrees()
        );
    }
    crate::output::print(json, &json!({ "angles": angles, "horns": horns }), &text);
    if wrong > 0 {
        bail!("the check failed on {wrong} of the motors; do not enable the robot until it passes");
    }
    Ok(())
}
