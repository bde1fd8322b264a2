//! The compare-and-set register, which is only for `lostwrite check`.

pub mod check;
