//! Without a checksum, a corrupt digit still makes a well-formed frame. But it changes one channel for one frame,
//! and a touch lasts. So a frame in which one channel alone jumps waits for the next to bear it out.

use rgbs_core::Stamped;

pub(crate) type Counts = Stamped<Vec<f64>>;

pub(crate) struct Spikes {
    max_step: f64,
    last: Vec<f64>,
    /// The frame that waits, and its channel that jumped.
    doubted: Option<(Counts, usize)>,
}

impl Spikes {
    pub fn new(max_step: f64) -> Self {
        Self { max_step, last: Vec::new(), doubted: None }
    }

    /// Passes on each frame once it is judged, or `None` for a spike. Two frames never wait in a row, so a restless
    /// signal cannot make the board stale.
    pub fn push(&mut self, frame: Counts, judged: &mut Vec<Option<Counts>>) {
        let new = &frame.value;
        if let Some((doubted, at)) = self.doubted.take() {
            let is_borne_out = (new[at] - doubted.value[at]).abs() < (new[at] - self.last[at]).abs();
            judged.push(is_borne_out.then_some(doubted));
        } else {
            let mut jumps = (0..self.last.len()).filter(|&at| (new[at] - self.last[at]).abs() > self.max_step);
            if let (Some(at), None) = (jumps.next(), jumps.next()) {
                self.doubted = Some((frame, at));
                return;
            }
        }
        self.last.clone_from(new);
        judged.push(Some(frame));
    }
}
