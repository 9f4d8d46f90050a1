//! Projection, cropping and resizing.
