//! Follows the tutorials in an empty folder.

use crate::support::{Folder, Ran};

/// A `toml` or `python` block is the file that its first line names, and a `diff` block changes a line of it.
/// A `console` block is a command, lines that it prints, and its exit code.
fn follow(page: &str) {
    let (folder, mut codes) = (Folder::new(), Vec::new());
    let path = format!("{}/target/orms/bin:{}", env!("CARGO_MANIFEST_DIR"), std::env::var("PATH").unwrap());
    for (language, block) in page.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n')) {
        let (first, rest) = block.split_once('\n').unwrap();
        let file = first.trim_start_matches("# ");
        if language == "toml" || language == "python" {
            folder.write(file, block);
        } else if language == "diff" {
            let (old, new) = rest.strip_prefix('-').and_then(|change| change.split_once("\n+")).unwrap();
            folder.write(file, &folder.read(file).replace(old, new.trim_end()));
        } else if language == "console" {
            let (printed, code) = rest.split_once("$ echo $?\n").unwrap();
            let code = code.trim().parse().unwrap();
            let mut command = folder.command(first.strip_prefix("$ lostwrite ").unwrap());
            let ran = Ran::from(command.env("PATH", &path).output().unwrap()).exits(code);
            printed.split(['\n', '…']).fold(ran, |ran, words| ran.says(words));
            codes.push(code);
        }
    }
    assert_eq!((codes.contains(&1), codes.last()), (true, Some(&0)));
}

#[test]
fn the_sql_tutorial_goes_from_red_to_green() {
    follow(include_str!("../../docs/tutorial-sql.md"));
}

#[test]
#[ignore = "needs Django and PostgreSQL"]
fn the_service_tutorial_goes_from_red_to_green() {
    follow(include_str!("../../docs/tutorial.md"));
}
