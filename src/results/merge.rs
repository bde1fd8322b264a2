//! Several saved runs, or the shards of one, as a single run.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;

use super::store::folder_of;
use super::summary::{Cell, Shard, Summary};

struct Part {
    /// As the user named it.
    name: String,
    folder: PathBuf,
    summary: Summary,
}

/// A merged summary, and the files that its paths need.
pub struct Merged {
    pub summary: Summary,
    /// Each file's source, by its path in the merged folder.
    files: BTreeMap<PathBuf, PathBuf>,
}

impl Merged {
    /// Reads and checks everything, and writes nothing.
    pub fn of(runs: &[PathBuf]) -> Result<Self> {
        let mut parts: Vec<Part> = runs.iter().map(|run| Part::load(run)).try_collect()?;
        parts.sort_by_key(|part| part.summary.shard.as_ref().map(|shard| shard.index));
        let sharded = parts.iter().any(|part| part.summary.shard.is_some());
        if sharded {
            check_shards(&parts)?;
        }
        for [a, b] in parts.iter().array_combinations() {
            ensure!(a.summary != b.summary, "{} and {} are the same run", a.name, b.name);
            let differs = |(name, text): &(&String, &String)| {
                b.summary.guards.get(*name).is_some_and(|other| other != *text)
            };
            if let Some((guard, _)) = a.summary.guards.iter().find(differs) {
                bail!(
                    "{} and {} ran different guards named {guard:?}; `lostwrite compare` sets two such runs side by side",
                    a.name,
                    b.name
                );
            }
        }

        let mut summary = heading(&parts, sharded);
        let mut files = BTreeMap::new();
        for part in &parts {
            for cell in &part.summary.cells {
                let number = if sharded { cell.number } else { summary.cells.len() + 1 };
                let context = || format!("cannot merge cell {} of {}", cell.number, part.name);
                summary.cells.push(relocate(part, cell, number, &mut files).with_context(context)?);
            }
        }
        summary.cells.sort_by_key(|cell| cell.number);
        tell_versions_apart(&mut summary.cells);
        Ok(Self { summary, files })
    }

    pub fn copy_files(&self, out: &Path) -> Result<()> {
        for (path, source) in &self.files {
            let path = out.join(path);
            fs::create_dir_all(path.parent().unwrap_or(out))
                .and_then(|()| fs::copy(source, &path))
                .with_context(|| format!("cannot copy {} to {}", source.display(), path.display()))?;
        }
        Ok(())
    }
}

impl Part {
    fn load(run: &Path) -> Result<Self> {
        let summary = Summary::load(run)?;
        // Resolved now, because making the merged folder may move `latest`.
        Ok(Self { name: run.display().to_string(), folder: folder_of(run).canonicalize()?, summary })
    }
}

fn check_shards(parts: &[Part]) -> Result<()> {
    let mut shards = Vec::new();
    for part @ Part { name, summary, .. } in parts {
        let Some(shard) = &summary.shard else {
            bail!("{name} is a whole run, and the others are shards; merge the shards by themselves first");
        };
        shards.push((part, shard));
    }
    let (first, whole) = shards[0];
    for (part, shard) in &shards {
        let differences = [
            (shard.count != whole.count, "they split it into different numbers of shards"),
            (shard.plan != whole.plan, "they planned different cells"),
            (part.summary.lostwrite != first.summary.lostwrite, "different versions of lostwrite ran them"),
        ];
        if let Some((_, cause)) = differences.iter().find(|(differs, _)| *differs) {
            bail!("{} and {} are not shards of one run: {cause}", first.name, part.name);
        }
        let Shard { index, count, .. } = shard;
        ensure!((1..=*count).contains(index), "{} claims to be shard {index} of {count}", part.name);
    }
    if let Some(((a, shard), (b, _))) = shards.iter().tuple_windows().find(|(a, b)| a.1.index == b.1.index) {
        bail!("shard {} of {} is given twice: {} and {}", shard.index, shard.count, a.name, b.name);
    }
    let is_missing = |index: &usize| shards.iter().all(|(_, shard)| shard.index != *index);
    let missing = (1..=whole.count).filter(is_missing).take(20).collect_vec();
    let (noun, verb) = if missing.len() == 1 { ("shard", "is") } else { ("shards", "are") };
    ensure!(
        missing.is_empty(),
        "{noun} {} of {} {verb} missing, so the run is not complete",
        missing.iter().join(", "),
        whole.count
    );
    let numbers = parts.iter().flat_map(|part| &part.summary.cells).map(|cell| cell.number);
    if let Some(number) = numbers.duplicates().next() {
        bail!("cell {number} is in more than one shard");
    }
    Ok(())
}

/// All of the merged summary but its cells.
fn heading(parts: &[Part], sharded: bool) -> Summary {
    let runs = || parts.iter().map(|part| &part.summary);
    let joined =
        |field: fn(&Summary) -> &str| runs().map(field).filter(|text| !text.is_empty()).unique().join(", ");
    let commands = runs().map(|run| run.command.clone()).filter(|command| !command.is_empty());
    // Shards that drew their own seeds can only be run again one by one.
    let one_run = sharded && runs().map(|run| &run.seed).all_equal();
    let commands = commands.map(|command| if one_run { without_shard(&command) } else { command });
    let own_seeds = (sharded && !one_run)
        .then(|| "the shards ran with different seeds; give them all one --seed".to_owned());
    let seconds = runs().map(|run| run.seconds);
    Summary {
        lostwrite: joined(|run| &run.lostwrite),
        started: runs().map(|run| run.started).min().unwrap_or_default(),
        seconds: if sharded { seconds.fold(0.0, f64::max) } else { seconds.sum() },
        suite: Some(joined(|run| run.suite.as_deref().unwrap_or_default()))
            .filter(|suites| !suites.is_empty()),
        interrupted: runs().any(|run| run.interrupted),
        notes: runs().flat_map(|run| &run.notes).unique().cloned().chain(own_seeds).collect(),
        skipped: runs().flat_map(|run| &run.skipped).unique().cloned().collect(),
        guards: runs().flat_map(|run| run.guards.clone()).collect(),
        ..Summary::new(joined(|run| &run.seed), commands.unique().join("; "))
    }
}

fn without_shard(command: &str) -> String {
    let Ok(mut words) = shell_words::split(command) else { return command.to_owned() };
    if let Some(place) = words.iter().rposition(|word| word == "--shard") {
        words.drain(place..words.len().min(place + 2));
    }
    shell_words::join(words.iter().filter(|word| !word.starts_with("--shard=")))
}

/// Gives a cell its new number, and notes the files that must follow it.
fn relocate(part: &Part, cell: &Cell, number: usize, files: &mut BTreeMap<PathBuf, PathBuf>) -> Result<Cell> {
    let [old_home, home] = [cell.number, number].map(|number| PathBuf::from(format!("cells/{number}")));
    let mut carry = |path: &Path| {
        let (name, source) = (path.display(), part.folder.join(path));
        let source = source.canonicalize().with_context(|| format!("cannot read its file {name}"))?;
        ensure!(source.starts_with(&part.folder), "{name} is a link that leads outside the run's folder");
        ensure!(source.is_file(), "{name} is not a file");
        let moved = home.join(path.strip_prefix(&old_home).unwrap_or(path));
        let clash = files.insert(moved.clone(), source.clone()).is_some_and(|other| other != source);
        ensure!(!clash, "two of its files would both become {}", moved.display());
        Ok(moved.to_string_lossy().into_owned())
    };
    let mut moved = Cell { number, ..cell.clone() };
    for path in moved.paths_mut() {
        *path = carry(Path::new(path))?;
    }
    // Logs and the like, which the summary does not name.
    let mut folders = Vec::from_iter(part.folder.join(&old_home).is_dir().then(|| old_home.clone()));
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(part.folder.join(&folder))? {
            let entry = entry?;
            let path = folder.join(entry.file_name());
            if entry.file_type()?.is_dir() {
                folders.push(path);
            } else {
                carry(&path)?;
            }
        }
    }
    Ok(moved)
}

/// Two runs may each have called a different version plain `mysql`.
fn tell_versions_apart(cells: &mut [Cell]) {
    let servers =
        cells.iter().filter_map(|cell| Some((&cell.target, cell.server_version.as_ref()?))).unique();
    let ambiguous = servers.map(|(target, _)| target.clone()).duplicates().collect_vec();
    for cell in cells.iter_mut().filter(|cell| ambiguous.contains(&cell.target)) {
        if let Some(version) = &cell.server_version {
            cell.target = format!("{}@{version}", cell.database);
        }
    }
}
