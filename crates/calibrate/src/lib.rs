//! Solvers for a camera's pose, the tactile map, the hand's horns and device delays.
