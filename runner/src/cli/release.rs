#[derive(clap::Subcommand)]
pub enum Command { List }
pub async fn run(_: &super::Context, _: Command) -> anyhow::Result<()> { Ok(()) }
