//! The one place where SQL text is split into tokens.

use sqlparser::tokenizer::{Token as Raw, Tokenizer};

pub type Lexicon = dyn sqlparser::dialect::Dialect + Sync;

/// Words and names are in lower case.
#[derive(Clone, Debug, PartialEq)]
pub enum Token {
    /// A keyword, or a name without quotes.
    Word(String),
    /// A name in quotes, or on MySQL a string in double quotes.
    Quoted(String),
    /// A string, such as the body of a function.
    Text(String),
    /// A placeholder, numbered from 0.
    Param(usize),
    /// Punctuation, an operator or a number.
    Symbol(String),
}

impl Token {
    /// Whether it is this keyword or symbol.
    pub fn is(&self, text: &str) -> bool {
        matches!(self, Self::Word(own) | Self::Symbol(own) if own == text)
    }

    pub fn is_any(&self, texts: &[&str]) -> bool {
        texts.iter().any(|text| self.is(text))
    }

    pub fn name(&self) -> Option<&str> {
        match self {
            Self::Word(name) | Self::Quoted(name) => Some(name),
            Self::Text(_) | Self::Param(_) | Self::Symbol(_) => None,
        }
    }
}

/// As they were written, with white space and comments.
pub fn raw_tokens(lexicon: &Lexicon, text: &str) -> Result<Vec<Raw>, String> {
    Tokenizer::new(lexicon, &text.replace("/*M!", "/*!")).tokenize().map_err(|error| error.to_string())
}

/// Leaves out the comments, except that what MySQL or MariaDB would run from a `/*! */` comment counts as code.
pub fn tokens(lexicon: &Lexicon, text: &str) -> Result<Vec<Token>, String> {
    let raw = raw_tokens(lexicon, text)?;
    let mut unnumbered = 0..;
    let convert = |token| {
        Some(match token {
            Raw::Whitespace(_) | Raw::EOF => return None,
            Raw::Word(word) if word.quote_style.is_none() => Token::Word(word.value.to_lowercase()),
            Raw::Word(word) => Token::Quoted(word.value.to_lowercase()),
            Raw::DoubleQuotedString(name) => Token::Quoted(name.to_lowercase()),
            Raw::DollarQuotedString(text) => Token::Text(text.value),
            Raw::SingleQuotedString(text)
            | Raw::EscapedStringLiteral(text)
            | Raw::NationalStringLiteral(text)
            | Raw::UnicodeStringLiteral(text) => Token::Text(text),
            Raw::Placeholder(name) if name == "?" => Token::Param(unnumbered.next()?),
            Raw::Placeholder(name) => {
                match name.strip_prefix('$').and_then(|it| it.parse::<usize>().ok()?.checked_sub(1)) {
                    Some(index) => Token::Param(index),
                    None => Token::Symbol(name),
                }
            }
            other => Token::Symbol(other.to_string()),
        })
    };
    Ok(raw.into_iter().filter_map(convert).collect())
}

/// The parts between semicolons.
pub fn statements(tokens: &[Token]) -> impl Iterator<Item = &[Token]> {
    tokens.split(|token| token.is(";")).filter(|statement| !statement.is_empty())
}
