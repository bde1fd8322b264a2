//! What a MongoDB command is, and what it may do.

use serde_json::Value;

use crate::database::Effects;

/// In lower case, since the server takes several spellings of some.
pub fn name(command: &Value) -> String {
    let first = command.as_object().and_then(|fields| fields.keys().next());
    first.map(|name| name.to_lowercase()).unwrap_or_default()
}

/// The items of a field such as `updates`.
pub fn items<'a>(command: &'a Value, field: &str) -> &'a [Value] {
    command[field].as_array().map_or(&[], Vec::as_slice)
}

/// The `$out` or `$merge` stage of a pipeline.
pub fn output_stage(command: &Value) -> Option<&Value> {
    items(command, "pipeline").iter().find(|stage| stage.get("$out").or(stage.get("$merge")).is_some())
}

/// Whether the server takes a write concern for it.
pub fn writes(command: &Value) -> bool {
    const WRITES: &str = "insert update delete findandmodify bulkwrite mapreduce create createindexes collmod drop \
        dropindexes dropdatabase renamecollection converttocapped";
    let name = name(command);
    WRITES.split(' ').any(|write| write == name) || output_stage(command).is_some()
}

pub fn effects(command: &Value) -> Effects {
    let only_reads = command.get("find").is_some();
    // When such a command fails on one document, its reply does not count those that it had changed.
    let is_compound = items(command, "updates").iter().any(|update| update["multi"] == true)
        || items(command, "deletes").iter().any(|delete| delete["limit"] == 0)
        || output_stage(command).is_some()
        || command.get("bulkWrite").or(command.get("mapReduce")).is_some();
    Effects { only_reads, is_plain_read: only_reads, is_compound, ..Effects::default() }
}
