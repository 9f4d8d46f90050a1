//! A simulated rig: physics, cameras, touch and a scripted demonstrator.
