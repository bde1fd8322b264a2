//! The properties model: a read equals the merge of the writes that took effect before it.

pub mod check;
