//! A statement's tokens, with whatever is in brackets, or between CASE and END, gathered into one node.

use crate::database::Token;

const DEEPEST: usize = 1000;

#[derive(Clone, Debug)]
pub enum Node {
    Token(Token),
    /// In round brackets.
    Group(Vec<Node>),
    /// In square brackets, or a CASE.
    Other(Vec<Node>),
}

impl Node {
    pub fn is(&self, text: &str) -> bool {
        matches!(self, Self::Token(token) if token.is(text))
    }

    /// `words` are separated by spaces.
    pub fn is_among(&self, words: &str) -> bool {
        words.split_whitespace().any(|word| self.is(word))
    }

    pub fn name(&self) -> Option<&str> {
        if let Self::Token(token) = self { token.name() } else { None }
    }

    pub fn group(&self) -> Option<&[Self]> {
        if let Self::Group(nodes) = self { Some(nodes) } else { None }
    }
}

pub fn nest(tokens: &[Token]) -> Result<Vec<Node>, String> {
    let (mut open, mut nodes) = (Vec::new(), Vec::new());
    for (at, token) in tokens.iter().enumerate() {
        // After a dot, a keyword is a name.
        let token = match token {
            Token::Word(name) if at > 0 && tokens[at - 1].is(".") => Token::Quoted(name.clone()),
            other => other.clone(),
        };
        if let Some((_, end)) =
            [("(", ")"), ("[", "]"), ("case", "end")].into_iter().find(|(start, _)| token.is(start))
        {
            open.push((end, std::mem::take(&mut nodes)));
            if open.len() > DEEPEST {
                return Err(format!("its brackets are over {DEEPEST} deep"));
            }
        } else if let Some((end, outer)) = open.pop_if(|(end, _)| token.is(end)) {
            let inner = std::mem::replace(&mut nodes, outer);
            nodes.push(if end == ")" { Node::Group(inner) } else { Node::Other(inner) });
        } else {
            nodes.push(Node::Token(token));
        }
    }
    if open.is_empty() { Ok(nodes) } else { Err("a bracket or a CASE is not closed".to_owned()) }
}

/// Where the first of these words is, unless it is part of an expression there.
fn find(nodes: &[Node], words: &str) -> Option<usize> {
    let is_in_expression = |at: usize| match (&nodes[..at], &nodes[at..]) {
        ([.., is, distinct], [from, ..]) if from.is("from") => {
            is.is_among("is not") && distinct.is("distinct")
        }
        // Some database lets a column have each of these names.
        (_, [word, next @ ..]) if word.is("for") => {
            !next.first().is_some_and(|next| next.is_among("update share no key"))
        }
        (_, [word, next @ ..]) if word.is("lock") => !next.get(1).is_some_and(|next| next.is("share")),
        (_, [word, next @ ..]) if word.is("returning") => {
            next.iter().any(|next| next.is_among("or xor where"))
        }
        _ => false,
    };
    (0..nodes.len()).find(|&at| nodes[at].is_among(words) && !is_in_expression(at))
}

/// What comes before the first of these words, and the rest.
pub fn until<'a>(nodes: &'a [Node], words: &str) -> (&'a [Node], &'a [Node]) {
    nodes.split_at(find(nodes, words).unwrap_or(nodes.len()))
}

/// What follows `keyword`, up to the first of `ends`. It is empty if the keyword is not there.
pub fn clause<'a>(nodes: &'a [Node], keyword: &str, ends: &str) -> &'a [Node] {
    until(until(nodes, keyword).1.get(1..).unwrap_or_default(), ends).0
}

pub fn skip<'a>(nodes: &'a [Node], words: &str) -> &'a [Node] {
    &nodes[nodes.iter().take_while(|node| node.is_among(words)).count()..]
}

pub fn list(nodes: &[Node]) -> impl Iterator<Item = &[Node]> {
    nodes.split(|node| node.is(",")).filter(|item| !item.is_empty())
}

/// A name such as `a.b.c`, and what follows it.
pub fn dotted(nodes: &[Node]) -> (Vec<&str>, &[Node]) {
    let (mut parts, mut rest) = (Vec::new(), nodes);
    while let Some(name) = rest.first().and_then(Node::name) {
        parts.push(name);
        match rest {
            [_, dot, next, ..] if dot.is(".") && next.name().is_some() => rest = &rest[2..],
            _ => return (parts, &rest[1..]),
        }
    }
    (parts, rest)
}

/// The names in a list such as `a, t.b`. An item that is no name is empty.
pub fn names(nodes: &[Node]) -> Vec<String> {
    let last = |item| match dotted(item) {
        (parts, []) => parts.last().copied().unwrap_or_default().to_owned(),
        _ => String::new(),
    };
    list(nodes).map(last).collect()
}
