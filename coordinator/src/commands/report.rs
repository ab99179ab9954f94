use std::io::{BufWriter, Write};

use crate::exit::Exit;
use crate::settings::Settings;
use evalmill_archive::Archive;
use evalmill_report::Summary;

#[derive(clap::Args)]
pub struct Args {
    /// The sweep
    #[arg(value_parser = super::sweep_name)]
    name: String,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// The same as `--format json`
    #[arg(long, conflicts_with = "format")]
    json: bool,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    /// For a terminal
    #[default]
    Table,
    /// The summary that `run --json` prints
    Json,
    /// One row for each cell
    Csv,
    /// Markdown
    #[value(alias = "markdown")]
    Md,
    /// Tables for a paper
    #[value(alias = "tex")]
    Latex,
    /// One self-contained page, with plots
    Html,
}

pub async fn run(args: Args, settings: &Settings) -> anyhow::Result<Exit> {
    let (archive, sweep) = Archive::open_sweep(&settings.state_dir, &args.name)?;
    let summary = Summary::of(&archive, &sweep)?;
    let mut out = BufWriter::new(std::io::stdout().lock());
    match if args.json { Format::Json } else { args.format } {
        Format::Table => write!(out, "{}", evalmill_report::table(&summary))?,
        Format::Json => writeln!(out, "{}", serde_json::to_string_pretty(&summary)?)?,
        Format::Csv => evalmill_report::csv(&summary, &mut out)?,
        Format::Md => write!(out, "{}", evalmill_report::markdown(&summary))?,
        Format::Latex => write!(out, "{}", evalmill_report::latex(&summary))?,
        Format::Html => write!(out, "{}", evalmill_report::html(&summary))?,
    }
    out.flush()?;
    Ok(Exit::Finished)
}
