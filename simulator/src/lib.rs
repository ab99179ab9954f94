//! A stand-in model provider over real HTTP.
