//! Forms a replica set, and waits for its elections.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bson::{Document, doc};
use futures_util::future::try_join_all;
use itertools::Itertools;
use mongodb::options::{ClientOptions, ServerAddress, ServerMonitoringMode};
use tokio::time::{Instant, sleep, timeout_at};

pub const REPLICA_SET: &str = "lostwrite";

/// How long an election or a rollback may take, on a busy machine.
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Members {
    pub url: String,
    admins: Vec<mongodb::Database>,
}

impl Members {
    /// The servers listen on `ports`. Clients and the other members reach each at its entry in `addresses`.
    pub async fn initiate(ports: &[u16], addresses: &[String]) -> Result<Self> {
        let admins: Vec<_> = ports.iter().copied().map(admin).try_collect()?;
        let hosts = (0..).zip(addresses).map(|(id, host): (i32, _)| doc! {"_id": id, "host": host});
        let settings = doc! {
            "electionTimeoutMillis": 1000,
            "heartbeatIntervalMillis": 200,
            "catchUpTimeoutMillis": 500,
            // One slow secondary must not hold back the other.
            "chainingAllowed": false,
        };
        let config = doc! {"_id": REPLICA_SET, "members": hosts.collect_vec(), "settings": settings};
        admins[0].run_command(doc! {"replSetInitiate": config}).await?;
        let set =
            Self { url: format!("mongodb://{}/?replicaSet={REPLICA_SET}", addresses.join(",")), admins };
        set.settle().await?;
        Ok(set)
    }

    /// Waits for a primary, and tells which node it is.
    pub async fn primary(&self) -> Result<usize> {
        keep_trying(|| async { Ok(self.states().await?.0) })
            .await
            .context("the replica set elected no primary")
    }

    /// Waits until a member other than `old` is primary.
    pub async fn successor(&self, old: usize) -> Result<()> {
        let elected = || async {
            let others = self.admins.iter().enumerate().filter(|(index, _)| *index != old);
            let hellos = try_join_all(others.map(|(_, admin)| hello(admin))).await?;
            ensure!(hellos.iter().any(is_primary), "no member took over");
            Ok(())
        };
        keep_trying(elected).await.context("the replica set elected no new primary")
    }

    /// Waits until every member has the primary's writes so far, and has rolled back any others.
    pub async fn settle(&self) -> Result<()> {
        let newest = keep_trying(|| async {
            let (primary, hellos) = self.states().await?;
            last_write(&hellos[primary], "opTime")
        });
        let newest = newest.await.context("the replica set elected no primary")?;
        let settled = || async {
            for hello in &self.states().await?.1 {
                ensure!(is_primary(hello) || hello.get_bool("secondary")?, "a member is recovering");
                let reached = last_write(hello, "opTime")?.min(last_write(hello, "majorityOpTime")?);
                ensure!(reached >= newest, "a member is behind");
            }
            Ok(())
        };
        keep_trying(settled).await.context("the replica set did not settle")
    }

    /// The only primary, and what each member says of itself.
    async fn states(&self) -> Result<(usize, Vec<Document>)> {
        let hellos = try_join_all(self.admins.iter().map(hello)).await?;
        let primary = hellos.iter().positions(is_primary).exactly_one().ok().context("no single primary")?;
        Ok((primary, hellos))
    }
}

fn is_primary(hello: &Document) -> bool {
    hello.get_bool("ismaster").unwrap_or(false)
}

/// The term comes first: a deposed primary's later writes are about to be rolled back.
fn last_write(hello: &Document, field: &str) -> Result<(i64, bson::Timestamp)> {
    let time = hello.get_document("lastWrite")?.get_document(field)?;
    Ok((time.get_i64("t")?, time.get_timestamp("ts")?))
}

async fn keep_trying<T, F: Future<Output = Result<T>>>(attempt: impl Fn() -> F) -> Result<T> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        match timeout_at(deadline + Duration::from_secs(10), attempt()).await? {
            Err(_) if Instant::now() < deadline => sleep(Duration::from_millis(100)).await,
            result => return result,
        }
    }
}

async fn hello(admin: &mongodb::Database) -> Result<Document> {
    Ok(admin.run_command(doc! {"isMaster": 1}).await?)
}

/// The `admin` database of one mongod, whatever its role.
pub fn admin(port: u16) -> Result<mongodb::Database> {
    let options = ClientOptions::builder()
        .hosts(vec![ServerAddress::Tcp { host: "127.0.0.1".to_owned(), port: Some(port) }])
        .direct_connection(true)
        .server_monitoring_mode(ServerMonitoringMode::Poll)
        .server_selection_timeout(Duration::from_secs(5))
        .build();
    Ok(mongodb::Client::with_options(options)?.database("admin"))
}

/// A member greets another with the BSON string `hostInfo: "HOST:PORT"`. Drivers send no such field.
pub fn member_port(greeting: &[u8]) -> Option<u16> {
    const FIELD: &[u8] = b"\x02hostInfo\0";
    let length_at = memchr::memmem::find(greeting, FIELD)? + FIELD.len();
    let address = std::ffi::CStr::from_bytes_until_nul(greeting.get(length_at + 4..)?).ok()?;
    address.to_str().ok()?.rsplit_once(':')?.1.parse().ok()
}
