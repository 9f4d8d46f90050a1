//! Recordings and their export as LeRobot datasets.
