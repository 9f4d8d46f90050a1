//! What has not been measured on a rig yet, and what must wait for it.

use miette::{Result, bail};

use super::Rig;

/// Each needs all that the one before it does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Use {
    /// By more than a jog. The guard must know where the hand is, to keep it off the table.
    MoveArm,
    /// A policy, or a recording to train one on.
    Run,
}

#[derive(Clone, Debug)]
pub struct Gap {
    pub what: String,
    pub fix: String,
    /// The first use that it rules out. With none, it is advice.
    pub blocks: Option<Use>,
}

impl std::fmt::Display for Gap {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}; {}", self.what, self.fix)
    }
}

impl Rig {
    /// In the order in which to mend them. The examples are right for the simulator, unless it hides something.
    pub fn uncalibrated(&self) -> Vec<Gap> {
        let mut gaps = Vec::new();
        let mut add = |is_missing: bool, blocks, what: &str, fix: &str| {
            if is_missing && (self.rehearsal || !self.emulated) {
                gaps.push(Gap { what: what.into(), fix: fix.into(), blocks });
            }
        };
        add(
            !self.mount_is_measured,
            Some(Use::MoveArm),
            "the hand's mount has not been measured, so nothing keeps the hand off the table",
            &format!(
                "measure it to 1 cm and 5 degrees, give it as `[mount]` with no `example` line in {}, and restart the daemon",
                self.file.path.display()
            ),
        );
        add(self.nodes_are_examples, Some(Use::Run), "the tactile nodes are examples", "run `rgbs calibrate tactile`");
        for camera in &self.cameras {
            add(
                camera.example.pose(),
                Some(Use::Run),
                &format!("camera `{}` has an example pose", camera.calibration.name),
                "run `rgbs calibrate camera`, or bring one in with `rgbs calibrate import`",
            );
        }
        add(self.delays.is_none(), None, "the devices' delays are taken as zero", "run `rgbs calibrate latency`");
        gaps
    }

    /// Names the first thing that `purpose` must wait for.
    pub fn require(&self, purpose: Use) -> Result<()> {
        match self.uncalibrated().iter().find(|gap| gap.blocks.is_some_and(|blocked| blocked <= purpose)) {
            Some(gap) => bail!("{gap}"),
            None => Ok(()),
        }
    }
}
