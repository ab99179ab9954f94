//! Runs model-written Python, which is untrusted.
