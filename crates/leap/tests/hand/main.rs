mod codec;
mod driver;
mod faults;
mod rig;
mod sdk;
mod terminal;
