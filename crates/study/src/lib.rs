//! Trial plans, trial logs and their reports.
