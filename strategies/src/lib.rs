//! Reasoning methods and the selectors that they use.
//!
//! A method is plain async code over a [`Context`]. It has no gold, I/O, clock or unseeded randomness, so
//! running it again over the same replies asks the same calls and gives the same [`Solution`].

mod answer;
mod context;
mod judging;
mod methods;
mod notes;
mod params;
mod parse;
mod prompts;
mod registry;
mod run;
pub mod selectors;
mod setup;
mod strategy;
mod template;
mod vote;

pub use context::{Ask, Context, Finish, ProgramOutcome, Reply, Request, Role, Scope, Step};
pub use notes::{Counter, Duel, Notes, Selection};
pub use prompts::built_in_prompts;
pub use registry::{
    BenchmarkKind, Built, SpecError, StrategyEntry, StrategySpec, build, expand, strategy_names,
};
pub use run::{Given, Progress, Run};
pub use strategy::{CallEstimate, Fault, Needs, Solution, Strategy, Task, WorkedExample};
