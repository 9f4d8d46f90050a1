//! The stages from sensors to commands, and their threads.
