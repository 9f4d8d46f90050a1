//! Teleoperation: inputs, the clutch and retargeting.
