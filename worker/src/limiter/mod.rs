//! Paces calls to the limits that were set or learnt.
