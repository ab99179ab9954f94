//! One file for each command: its flags, and what it prints.

pub mod cache;
pub mod compare;
pub mod datasets;
pub mod delete;
pub mod doctor;
pub mod export;
pub mod init;
pub mod pause;
pub mod plan;
pub mod report;
pub mod rescore;
pub mod run;
pub mod score;
pub mod selectors;
pub mod serve;
pub mod show;
pub mod simulate;
pub mod status;
pub mod worker;
