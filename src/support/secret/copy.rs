//! Copies someone else's history without our secrets.

use std::io::{self, BufRead, Read, Write};

use super::{KNOWN, mask_json};

/// Whether masking could change any text at all.
pub fn knows_any() -> bool {
    !KNOWN.read().distinctive.is_empty()
}

pub fn copy_masked(input: impl Read, mut output: impl Write) -> io::Result<()> {
    let (mut input, mut lines) = (io::BufReader::new(input), Vec::new());
    while (&mut input).take(1 << 16).read_to_end(&mut lines)? + input.read_until(b'\n', &mut lines)? > 0 {
        output.write_all(mask_json(&String::from_utf8_lossy(&lines)).as_bytes())?;
        lines.clear();
    }
    Ok(())
}
