//! Finds a database's programs on PATH, or installs them into the user's cache.

use std::fs::{File, Permissions, TryLockError};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::sys::signal::Signal;

use super::Notify;
use crate::database::{Database, ServerKind};
use crate::support::exit::Unreachable;
use crate::support::process::{Supervised, output, shell};

/// The user and group `nobody`.
const NOBODY: u32 = 65_534;

pub fn kind(database: Database) -> Result<&'static ServerKind> {
    database.server().with_context(|| format!("{database} is embedded, and has no server"))
}

/// The user and group that a server must run as, if not ours.
pub fn stand_in(kind: &ServerKind) -> Option<u32> {
    (kind.refuses_root && nix::unistd::geteuid().is_root()).then_some(NOBODY)
}

pub fn as_server_user(kind: &ServerKind, mut command: Command) -> Command {
    if let Some(id) = stand_in(kind) {
        command.uid(id).gid(id).current_dir("/");
    }
    command
}

/// `preferred`, unless the server's user cannot get there, as `nobody` cannot get into /root.
pub fn within_reach(kind: &ServerKind, preferred: PathBuf, otherwise: &str) -> PathBuf {
    let mut folders = preferred.ancestors().filter_map(|folder| folder.metadata().ok());
    let closed = folders.any(|folder| folder.permissions().mode() & 0o001 == 0);
    if closed && stand_in(kind).is_some() { otherwise.into() } else { preferred }
}

/// The path of the server program.
pub async fn server(database: Database, version: Option<&str>, notify: Notify<'_>) -> Result<PathBuf> {
    let kind = kind(database)?;
    if let Some(version) = version {
        ensure!(
            version.split('.').all(|part| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit())),
            "`{}` is not a version; write it like {database}@{}",
            version.escape_debug(),
            kind.default_version
        );
    }
    for found in which::which_all(kind.program).into_iter().flatten() {
        // PostgreSQL's other programs sit beside the real file, not beside a link to it.
        let program = found.canonicalize().unwrap_or(found);
        let mut ask = as_server_user(kind, Command::new(&program));
        ask.arg("--version");
        if output(ask).await.is_ok_and(|answer| suits(&answer, version, kind.namesake)) {
            return Ok(program);
        }
    }
    let version = version.unwrap_or(kind.default_version);
    let folder = install(kind, kind.package, version, notify).await.map_err(|error| {
        Unreachable(format!(
            "no {database} {version} server is on PATH, and {error:#}\n\
             Put `{}` on PATH; or install micromamba (https://mamba.readthedocs.io), with which lostwrite \
             fetches it; or pass the URL of a running server: --db {database}://HOST:PORT",
            kind.program
        ))
    })?;
    Ok(folder.join(kind.program))
}

/// The path of one of a database's own client programs, such as `psql`, `pgbench` or `mysql`.
pub async fn client_program(database: Database, name: &str, notify: Notify<'_>) -> Result<PathBuf> {
    let kind = kind(database)?;
    let program = match kind.client_package {
        Some(package) => install(kind, package, kind.default_version, notify).await?.join(name),
        None => server(database, None, notify).await?.with_file_name(name),
    };
    ensure!(program.is_file(), "{database} does not come with `{name}`");
    Ok(program)
}

/// Whether a program's `--version` shows the wanted version, and not another product.
fn suits(banner: &str, wanted: Option<&str>, namesake: Option<&str>) -> bool {
    let mut words = banner.split_whitespace().map(|word| word.trim_start_matches('v'));
    let Some(version) = words.find(|word| word.starts_with(|c: char| c.is_ascii_digit())) else {
        return false;
    };
    let mut parts = version.split(|c: char| !c.is_ascii_digit());
    !namesake.is_some_and(|name| banner.contains(name))
        && wanted.is_none_or(|wanted| wanted.split('.').all(|part| parts.next() == Some(part)))
}

pub fn cache(kind: &ServerKind) -> Result<PathBuf> {
    let cache = dirs::cache_dir().context("there is no cache folder to install it in: set HOME")?;
    Ok(within_reach(kind, cache, "/var/cache").join("lostwrite"))
}

/// Returns the folder of the package's programs.
async fn install(kind: &ServerKind, package: &str, version: &str, notify: Notify<'_>) -> Result<PathBuf> {
    let cache = cache(kind)?;
    let prefix = cache.join(format!("{package}-{version}"));
    // An install records its own path, so it cannot be made aside and renamed. This marks a whole one.
    let complete = prefix.join(".lostwrite-complete");
    if complete.exists() {
        return Ok(prefix.join("bin"));
    }
    let micromamba = which::which("micromamba").ok().context("there is no micromamba to install it with")?;
    let _lock = lock(&cache, notify).await.with_context(|| format!("{} is not writable", cache.display()))?;
    if !complete.exists() {
        notify(&format!("installing {package} {version} into {} (once)", prefix.display()));
        if prefix.exists() {
            std::fs::remove_dir_all(&prefix)?;
        }
        let log = cache.join("install.log");
        File::create(&log)?;
        let mut command = shell(r#"umask 022; exec "$@""#);
        command.arg("sh").arg(micromamba);
        command.args(["create", "--yes", "--override-channels", "--channel", "conda-forge"]);
        command.arg("--root-prefix").arg(cache.join("micromamba")).arg("--prefix").arg(&prefix);
        command.arg(format!("{package}={version}"));
        let mut installer = Supervised::spawn_with(command, &log, Signal::SIGKILL, None)?;
        installer.finish().await.context("micromamba could not install it")?;
        File::create(&complete)?;
    }
    Ok(prefix.join("bin"))
}

/// Makes the cache, and keeps other installs out of it while the returned file is open.
async fn lock(cache: &Path, notify: Notify<'_>) -> Result<File> {
    std::fs::create_dir_all(cache)?;
    std::fs::set_permissions(cache, Permissions::from_mode(0o755))?;
    let file = File::create(cache.join("install.lock"))?;
    let mut told = false;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::Error(error)) => return Err(error.into()),
            Err(TryLockError::WouldBlock) if told => tokio::time::sleep(Duration::from_millis(100)).await,
            Err(TryLockError::WouldBlock) => {
                notify("waiting for another install to end");
                told = true;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    fn suits(banner: &str, wanted: Option<&str>) -> bool {
        super::suits(banner, wanted, super::kind(super::Database::Mysql).unwrap().namesake)
    }

    #[test]
    fn a_program_suits_when_its_version_starts_with_the_wanted_parts() {
        let postgres = "postgres (PostgreSQL) 15.18 (Debian 15.18-0+deb12u1)";
        assert!(suits(postgres, None) && suits(postgres, Some("15")) && suits(postgres, Some("15.18")));
        assert!(
            !suits(postgres, Some("1")) && !suits(postgres, Some("15.1")) && !suits(postgres, Some("18"))
        );
        assert!(suits("db version v8.0.23\nBuild Info: {", Some("8.0")));
        assert!(suits("/usr/sbin/mysqld  Ver 8.4.3-0ubuntu1 for Linux on x86_64", Some("8.4")));
        assert!(!suits("", None));
    }

    #[test]
    fn mariadb_is_not_mysql() {
        assert!(!suits("mysqld  Ver 10.11.19-MariaDB-0+deb12u1 for debian-linux-gnu on x86_64", None));
    }
}
