//! The driver against the emulator, and both against the maker's SDK.

mod decoders;
mod enabling;
mod faults;
mod rig;
mod sdk;
mod sockets;
mod streaming;
