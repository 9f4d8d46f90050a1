//! LeRobot checkpoints, their networks and their samplers.
