use crate::exit::Exit;
use crate::settings::Settings;

#[derive(clap::Args)]
pub struct Args {}

pub async fn run(_args: Args, _settings: &Settings) -> anyhow::Result<Exit> {
    anyhow::bail!("`show` is not built yet")
}
