//! `lostwrite init openapi` and `lostwrite init curl`.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

use super::output::{print, tell, without_controls};
use crate::database::Database;
use crate::starter::{curl, openapi};
use crate::support::exit::Exit;
use crate::support::secret;
use crate::support::source::read_small_text;

#[derive(clap::Subcommand)]
pub enum Origin {
    /// Draft a suite of actions from an OpenAPI or Swagger file
    Openapi {
        /// In JSON or YAML
        #[arg(value_name = "FILE_OR_URL")]
        spec: String,
        /// Send this with every request. A secret in it is not written down, but read from the environment
        #[arg(long, value_name = "NAME: VALUE", value_parser = parse_header)]
        header: Vec<(String, String)>,
        #[command(flatten)]
        service: ServiceArgs,
    },
    /// Draft a guard file from curl commands: a create, a read, and some actions
    Curl {
        /// A file that holds them [default: standard input]
        file: Option<PathBuf>,
        #[command(flatten)]
        service: ServiceArgs,
    },
}

#[derive(clap::Args)]
pub struct ServiceArgs {
    /// A shell command that starts the service on $PORT
    #[arg(long, value_name = "COMMAND")]
    start: Option<String>,
    /// The database to start for it, whose URL it gets in $LOSTWRITE_DB_URL
    #[arg(long, value_name = "NAME", requires = "start", value_parser = parse_database)]
    db: Option<String>,
}

fn parse_header(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once(':').ok_or("expected 'Name: value'")?;
    Ok((name.trim().to_owned(), value.trim().to_owned()))
}

fn parse_database(text: &str) -> Result<String, serde_json::Error> {
    serde_json::from_value::<Database>(text.into()).map(|database| database.to_string())
}

pub async fn run(origin: &Origin) -> Result<Exit> {
    let (Origin::Openapi { service, .. } | Origin::Curl { service, .. }) = origin;
    let (start, database) = (service.start.as_deref(), service.db.as_deref());
    ensure!(
        !start.is_some_and(secret::command_holds_secret),
        "--start holds a secret, and a guard's text goes into reports; take it from the environment, as in `$TOKEN`"
    );
    let drafted = match origin {
        Origin::Openapi { spec, header, .. } => openapi::draft(spec, header, start, database).await?,
        Origin::Curl { file, .. } => {
            let file = file.as_deref().filter(|file| *file != Path::new("-"));
            if file.is_none() && std::io::stdin().is_terminal() {
                tell("Paste a create, a read and some actions, as curl commands. Then press Ctrl-D.");
            }
            let name = file.map_or("standard input".into(), Path::to_string_lossy);
            curl::draft(&name, &read_small_text(file.unwrap_or(Path::new("/dev/stdin")))?, start, database)?
        }
    };
    // The files refer to each other, so half of them would be of no use.
    let names = drafted.files.iter().map(|(name, _)| name);
    let taken = names.filter(|name| Path::new(name).symlink_metadata().is_ok()).join(", ");
    ensure!(taken.is_empty(), "these are already here, and lostwrite overwrites nothing: {taken}");
    for (name, text) in &drafted.files {
        std::fs::write(name, text).with_context(|| format!("cannot write {name}"))?;
        print(&format!("wrote {name}\n"))?;
    }
    let notes = drafted.notes.iter().map(|note| format!("\n{}\n", without_controls(note))).join("");
    print(&format!("{notes}\nThis is a draft. Read it, correct it, and then:\n\n  {}\n", drafted.command))?;
    Ok(Exit::Success)
}
