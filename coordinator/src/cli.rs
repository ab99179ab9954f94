//! The command line.

use std::process::ExitCode;

use clap::error::{ContextKind, ContextValue};
use clap::{CommandFactory, Parser, Subcommand};

use crate::commands;
use crate::exit::{self, Exit};
use crate::settings::{Flags, Settings};

/// Evaluate LLM reasoning methods, on one machine or a cluster.
#[derive(Parser)]
#[command(name = "evalmill", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    places: Flags,
}

#[derive(Subcommand)]
enum Command {
    /// Run a sweep; the same command resumes it
    Run(commands::run::Args),
    /// Check a sweep and estimate its calls, dollars and time
    Plan(commands::plan::Args),
    /// Show sweeps, their progress and spend, workers, and why anything waits
    Status(commands::status::Args),
    /// Let a sweep's calls in flight land, then stop it
    Pause(commands::pause::Args),
    /// Print a sweep's scores and cost
    Report(commands::report::Args),
    /// Test whether two cells differ, item by item
    Compare(commands::compare::Args),
    /// Show the cells of matching sweeps over time
    Trend(commands::trend::Args),
    /// Print one row for each instance
    Export(commands::export::Args),
    /// Print one instance's reasoning, call by call
    Show(commands::show::Args),
    /// List an arena's matches, or show one with the judge's reasons
    Matches(commands::matches::Args),
    /// Rate models from a table of votes, and compare a judge with people
    Rank(commands::rank::Args),
    /// Serve the web page and /metrics for every sweep in the state folder
    Serve(commands::serve::Args),
    /// Join a cluster and serve its sweeps
    Worker(commands::worker::Args),
    /// Score replies from anywhere
    Score(commands::score::Args),
    /// Score a sweep's stored replies again, with no model call
    Rescore(commands::rescore::Args),
    /// List or download the built-in benchmarks
    Datasets(commands::datasets::Args),
    /// Measure the selectors on synthetic judges
    Selectors(commands::selectors::Args),
    /// Serve the stand-in provider
    Simulate(commands::simulate::Args),
    /// Show or prune the cache of replies
    Cache(commands::cache::Args),
    /// Delete a sweep and its results
    Delete(commands::delete::Args),
    /// Write a commented starter sweep
    Init(commands::init::Args),
    /// Check keys, services, workers and the sandbox
    Doctor(commands::doctor::Args),
    /// Print shell completions
    Completions { shell: clap_complete::Shell },
}

pub fn main() -> ExitCode {
    let cli = Cli::try_parse().unwrap_or_else(|error| with_advice(error).exit());
    crate::logging::start();
    start(cli).unwrap_or_else(|error| exit::report(&error)).into()
}

fn with_advice(mut error: clap::Error) -> clap::Error {
    if error.get(ContextKind::InvalidSubcommand) == Some(&ContextValue::String("resume".into())) {
        let advice = "`evalmill run SWEEP.toml` resumes a sweep where it stopped";
        error.remove(ContextKind::SuggestedSubcommand);
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![advice.into()]));
    }
    error
}

fn start(cli: Cli) -> anyhow::Result<Exit> {
    let settings = Settings::load(cli.places)?;
    // Each call in flight holds a socket, and the usual soft limit is 1,024.
    rlimit::increase_nofile_limit(1 << 20)?;
    // Tasks wait on sockets, which one thread does with the least CPU. Commands keep this thread for scoring and
    // the archive, so that neither delays a heartbeat or a call.
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    let exit = runtime.block_on(dispatch(cli.command, &settings));
    match settings.is_cluster() {
        // The broker's client has a thread of its own, which panics if it finds the runtime gone.
        Ok(true) => std::mem::forget(runtime),
        // This closes the embedded store, which folds its log back into its file.
        _ => runtime.shutdown_background(),
    }
    exit
}

async fn dispatch(command: Command, settings: &Settings) -> anyhow::Result<Exit> {
    match command {
        Command::Run(args) => commands::run::run(args, settings).await,
        Command::Plan(args) => commands::plan::run(args, settings).await,
        Command::Status(args) => commands::status::run(args, settings).await,
        Command::Pause(args) => commands::pause::run(args, settings).await,
        Command::Report(args) => commands::report::run(args, settings).await,
        Command::Compare(args) => commands::compare::run(args, settings).await,
        Command::Trend(args) => commands::trend::run(args, settings).await,
        Command::Export(args) => commands::export::run(args, settings).await,
        Command::Show(args) => commands::show::run(args, settings).await,
        Command::Matches(args) => commands::matches::run(args, settings).await,
        Command::Rank(args) => commands::rank::run(args, settings).await,
        Command::Serve(args) => commands::serve::run(args, settings).await,
        Command::Worker(args) => commands::worker::run(args, settings).await,
        Command::Score(args) => commands::score::run(args, settings).await,
        Command::Rescore(args) => commands::rescore::run(args, settings).await,
        Command::Datasets(args) => commands::datasets::run(args, settings).await,
        Command::Selectors(args) => commands::selectors::run(args, settings).await,
        Command::Simulate(args) => commands::simulate::run(args, settings).await,
        Command::Cache(args) => commands::cache::run(args, settings).await,
        Command::Delete(args) => commands::delete::run(args, settings).await,
        Command::Init(args) => commands::init::run(args, settings).await,
        Command::Doctor(args) => commands::doctor::run(args, settings).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "evalmill", &mut script);
            std::io::Write::write_all(&mut std::io::stdout(), &script)?;
            Ok(Exit::Finished)
        }
    }
}
