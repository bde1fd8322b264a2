//! Follows docs/tutorial.md in an empty folder.

use crate::support::Folder;

const PAGE: &str = include_str!("../../docs/tutorial.md");

/// A `toml` block is the file that its first line names. A `console` block is a command, lines that it prints,
/// and its exit code.
#[test]
fn the_tutorial_goes_from_red_to_green() {
    let (folder, mut codes) = (Folder::new(), Vec::new());
    for (language, block) in PAGE.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n')) {
        let (first, rest) = block.split_once('\n').unwrap();
        if language == "toml" {
            folder.write(first.strip_prefix("# ").unwrap(), block);
        } else if language == "console" {
            let (printed, code) = rest.split_once("$ echo $?\n").unwrap();
            let code = code.trim().parse().unwrap();
            let ran = folder.run(first.strip_prefix("$ lostwrite ").unwrap()).exits(code);
            printed.split(['\n', '…']).fold(ran, |ran, words| ran.says(words));
            codes.push(code);
        }
    }
    assert_eq!((codes.contains(&1), codes.last()), (true, Some(&0)));
}
