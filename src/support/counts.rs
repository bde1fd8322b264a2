//! Numbers as sentences have them.

pub fn count(amount: u64, noun: &str) -> String {
    format!("{} {noun}{}", number(amount), if amount == 1 { "" } else { "s" })
}

pub fn number(amount: u64) -> String {
    indicatif::HumanCount(amount).to_string()
}
