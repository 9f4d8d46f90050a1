//! Packed, vectorised and threaded layers as Candle operations.
