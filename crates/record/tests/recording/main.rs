//! Recording and export, through the public interface.

mod episodes;
mod export;
mod faults;
mod fixture;
mod limits;
mod takes;
