//! The robot as a flat chain, and where its tactile nodes are.
