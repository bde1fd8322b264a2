//! The database proxy while it holds nothing, against PgBouncer in session mode.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, anyhow, ensure};
use lostwrite::internal::{Address, Database, Request, Server, StatementProxy, Supervised, client_program};
use url::Url;

use crate::services::{free_port, until_listening};
use crate::{median, row};

const PAIRS: usize = 7;

pub async fn against_pgbouncer(folder: &Path) -> Result<()> {
    println!("The proxy against PgBouncer, in transactions a second");
    let server = Server::start(&Request::new(Database::Postgres, None), &|_| {}).await?;
    let address = Address { url: server.url(), ..Address::default() };
    let proxy = StatementProxy::start(&address, None).await?.map_err(|reason| anyhow!(reason))?;
    let (direct, port) = (Url::parse(&server.url())?, free_port()?);
    let (to, password) = direct.port().zip(direct.password()).context("the server's URL is incomplete")?;
    let settings = format!(
        "[databases]\npostgres = host=127.0.0.1 port={to} user=postgres password={password}\n[pgbouncer]\n\
         listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\npool_mode = session\n"
    );
    std::fs::write(folder.join("pool.ini"), settings)?;
    let mut command = Command::new(which::which("pgbouncer").unwrap_or("/usr/sbin/pgbouncer".into()));
    command.args(nix::unistd::geteuid().is_root().then_some("--user=nobody")).arg(folder.join("pool.ini"));
    let _pool = Supervised::spawn(command, &folder.join("pool.log"))?;
    until_listening(port).await?;
    let program = client_program(Database::Postgres, "pgbench", &|_| {}).await?;
    let pgbench = |arguments: &str, url: &str| {
        let output = Command::new(&program).args(arguments.split(' ')).arg(url).output()?;
        ensure!(output.status.success(), "pgbench: {}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?)
    };
    pgbench("-i -q", &server.url())?;
    for (script, clients) in [("select-only", 1), ("select-only", 16), ("simple-update", 16)] {
        let rate = |url: &str| {
            let printed = pgbench(&format!("-n -M prepared -T 1 -b {script} -c {clients}"), url)?;
            let rate =
                printed.lines().find_map(|line| line.strip_prefix("tps = ")?.split(' ').next()?.parse().ok());
            rate.context("pgbench printed no rate")
        };
        let pair =
            |_| Ok((rate(&proxy.address.url)?, rate(&format!("postgres://postgres@127.0.0.1:{port}"))?));
        let (ours, theirs) = median((0..PAIRS).map(pair).collect::<Result<_>>()?);
        row(&format!("pgbench -M prepared -b {script} -c {clients}"), ours, theirs, "", "at least 0.9x");
    }
    Ok(())
}
