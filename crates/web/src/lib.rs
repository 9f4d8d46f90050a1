//! Serves the built-in pages.
