//! The clutch closes only when the operator's grip is seen to go from released to held.

/// Why the clutch is open although the operator may be holding it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Opened {
    #[error("No device is connected")]
    Disconnected,
    #[error("Connected")]
    Connected,
    #[error("Tracking was lost")]
    Untracked,
    #[error("The view was recentred")]
    Recentred,
    #[error("The wrist jumped")]
    Jump,
    #[error("The device fell silent")]
    Silence,
    #[error("The glove is silent")]
    GloveSilent,
    #[error("The glove is frozen")]
    GloveFrozen,
    #[error("The message was not valid")]
    Invalid,
    #[error("A button gave the robot away")]
    Button,
    #[error("The robot stopped following")]
    Robot,
}

pub(crate) enum Clutch<T> {
    /// Until it is seen released, with everything else in order.
    Blocked(Opened),
    Released,
    Closed(T),
}
