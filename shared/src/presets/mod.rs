//! Well-known providers, and how each departs from its wire format.
