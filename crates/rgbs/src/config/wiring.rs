//! The rig file's `[arm]`, `[hand]` and `[[board]]` tables.

use miette::{IntoDiagnostic, Result};
use rgbs_tactile::Tap;
use toml::Spanned;

use super::File;
use super::rig::RigFile;

/// How to reach the devices, with paths resolved.
#[derive(Clone)]
pub struct Wiring {
    pub arm: rgbs_xarm::Config,
    pub hand: rgbs_leap::Config,
    pub boards: Vec<rgbs_tactile::Config>,
}

impl Wiring {
    /// By board.
    pub fn taps(&self) -> Result<Vec<Vec<Tap>>> {
        self.boards.iter().map(|board| board.taps().into_diagnostic()).collect()
    }
}

/// `None` until the rig file gives every kind of device.
pub(super) fn load(rig: &RigFile, file: &File) -> Result<Option<Wiring>> {
    let (Some(arm), Some(hand), [first_board, ..]) = (&rig.arm, &rig.hand, &rig.board[..]) else { return Ok(None) };
    arm.get_ref().check().map_err(|error| file.error(arm.span(), error))?;
    hand.get_ref().check().map_err(|error| file.error(hand.span(), error))?;
    for board in &rig.board {
        board.get_ref().check().map_err(|error| file.error(board.span(), error))?;
    }
    // An emulated rig is let off checks that protect real hardware.
    if rig.emulated && !arm.get_ref().host.is_loopback() {
        return Err(
            file.error(arm.span(), "an emulated rig's arm must be on loopback; remove `emulated` for a real one")
        );
    }
    let (tool_speed, cap) = (rig.limits.get_ref().tool_speed, arm.get_ref().tool_speed);
    if tool_speed > cap {
        let problem =
            format!("the arm's own `tool_speed` is {cap}, expected at least `limits.tool_speed`, {tool_speed}");
        return Err(file.error(arm.span(), problem));
    }
    let board = |board: &Spanned<rgbs_tactile::Config>| rgbs_tactile::Config {
        port: file.beside(&board.get_ref().port),
        ..board.get_ref().clone()
    };
    let boards: Vec<_> = rig.board.iter().map(board).collect();
    rgbs_tactile::check_coverage(&boards).map_err(|error| file.error(first_board.span(), error))?;
    let hand = rgbs_leap::Config { port: file.beside(&hand.get_ref().port), ..hand.get_ref().clone() };
    Ok(Some(Wiring { arm: *arm.get_ref(), hand, boards }))
}
