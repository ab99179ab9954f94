//! The methods, driven through the crate's public face with scripted replies.

mod arca;
mod script;
