//! Turns the archive into summaries, tables and files.
