use std::path::PathBuf;

use evalmill_base::batch::Batch;
use evalmill_base::problem::Problem;
use evalmill_catalog::presets::Provider;
use evalmill_shared::store::{Ledger, SqliteStore};
use evalmill_sweep::read_providers;
use evalmill_worker::batches::{cancel, uncollected};
use evalmill_worker::provider::Client;

use crate::backends;
use crate::exit::Exit;
use crate::run::ArchivedBatches;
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
    /// Read the [providers] tables of this file, to cancel pending batches [default: the sweep's own file]
    #[arg(long, value_name = "FILE")]
    providers: Option<PathBuf>,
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
    let own_file = archive.origin(sweep.id)?.map(|origin| origin.file);
    let file = args.providers.or(own_file).unwrap_or_else(|| format!("{}.toml", sweep.name).into());
    for batch in uncollected(&ArchivedBatches { archive: &archive, sweep: sweep.id }, true)? {
        let (model, id) = (batch.model.id(), batch.ids.first().unwrap_or(&batch.tag));
        match cancel_with(&file, &batch).await {
            Ok(()) => {
                tracing::info!("cancelled batch {id} of {model}; the calls that it had run are still billed")
            }
            Err(cause) => {
                tracing::warn!("cannot cancel batch {id} of {model}: {cause}; cancel it at the provider")
            }
        }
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

/// Cancels a batch with this machine's key. The archive holds no address, so that comes from a file or a preset.
async fn cancel_with(file: &std::path::Path, batch: &Batch) -> anyhow::Result<()> {
    let (tables, name) = (read_providers(file).unwrap_or_default().0, &batch.model.provider);
    let provider = Provider::resolve(name, tables.get(name))?;
    anyhow::ensure!(
        provider.fingerprint == batch.model.settings.fingerprint,
        "`{name}` now has another address"
    );
    Ok(cancel(&Client::new(provider)?, batch).await?)
}
