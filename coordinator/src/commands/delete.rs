use evalmill_base::problem::Problem;
use evalmill_shared::store::{Ledger, SqliteStore};

use crate::backends;
use crate::exit::Exit;
use crate::settings::Settings;
use evalmill_archive::Archive;
use evalmill_base::text::counted;

#[derive(clap::Args)]
pub struct Args {
    /// The sweep's whole name, with `-sim` if it has that
    name: String,
    /// Do it: results, traces and the record of spend cannot be brought back
    #[arg(long)]
    yes: bool,
}

pub async fn run(args: Args, settings: &Settings) -> anyhow::Result<Exit> {
    let (archive, sweep) = Archive::open_sweep(&settings.state_dir, &args.name)?;
    let _lock = archive.lock(&sweep.name)?;
    let results = counted(archive.done_and_failed(sweep.id)?.0, "result");
    if !args.yes || sweep.name != args.name {
        let cause = format!("this would delete sweep `{}` and its {results} for good", sweep.name);
        return Err(Problem::new(
            cause,
            "give its whole name and add `--yes`; `evalmill export` saves a copy first",
        )
        .into());
    }
    if settings.is_cluster()? {
        let services = backends::open(settings).await?;
        services.store.forget_sweep(sweep.id).await?;
        services.store.release_all_replies(sweep.id).await?;
        for queue in archive.queues(sweep.id)? {
            services.queue.delete(&queue).await?;
        }
    }
    if SqliteStore::path(&settings.state_dir).exists() {
        SqliteStore::open(&settings.state_dir)?.forget_sweep(sweep.id).await?;
    }
    archive.delete_results(sweep.id)?;
    archive.atomically(|| archive.delete_sweep(sweep.id))?;
    tracing::info!("deleted sweep `{}` and its {results}; its replies stay in the cache", sweep.name);
    Ok(Exit::Finished)
}
