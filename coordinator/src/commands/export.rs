use std::io::BufWriter;

use crate::exit::Exit;
use crate::settings::Settings;
use evalmill_archive::Archive;
use evalmill_report::{Export, ExportFormat};

#[derive(clap::Args)]
pub struct Args {
    /// The sweep
    #[arg(value_parser = super::sweep_name)]
    name: String,
    #[arg(long, value_enum, default_value_t)]
    format: ExportFormat,
    /// Add each instance's question, prompts and replies
    #[arg(long)]
    traces: bool,
    /// Add what differs from one run to another: seconds, what was paid, and which worker made each call
    #[arg(long)]
    provenance: bool,
}

pub async fn run(args: Args, settings: &Settings) -> anyhow::Result<Exit> {
    let Args { name, format, traces, provenance } = args;
    let (archive, sweep) = Archive::open_sweep(&settings.state_dir, &name)?;
    let out = BufWriter::with_capacity(1 << 16, std::io::stdout().lock());
    Export { format, traces, provenance }.write(&archive, &sweep, out)?;
    Ok(Exit::Finished)
}
