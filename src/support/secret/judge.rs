//! Tells from a name and a value whether they are likely to be a secret.

/// Words that mark a secret wherever they stand in a name.
const CERTAIN: &str = "password passwd passphrase secret credential authorization cookie apikey accesskey \
    privatekey masterkey authmechanismproperties";

/// Last words that mark a secret only if the value looks like one.
const POSSIBLE: &str = "key keys token tokens auth sig signature jwt pat salt session sessionid sid bearer \
    license webhook";

/// Last words that only say which of several it is, as in `STRIPE_KEY_LIVE` and `SIGNING_KEY_BASE64`.
const VARIANTS: &str = "live test prod production staging dev old new base b hex pem v";

/// The word before `key` in the name of a key that is no secret.
const OPEN_KEYS: &str = "idempotency partition sort primary foreign cache routing row public shard hash \
    range project";

/// Last words of a name that only says something about a secret, as `PASSWORD_FILE` does.
const ABOUT: &str = "file path dir url uri endpoint name type header ttl age length timeout enabled domain \
    secure policy source";

/// Values that say nothing by themselves, and stand in many messages for other reasons.
const COMMON: &str = "true false none null postgres postgresql mysql mariadb mongo mongodb redis root \
    admin user test guest local localhost default example password lostwrite token";

fn is_among(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

/// `dbPassword`, `DB_PASSWORD` and `--db-password` all give `db` and `password`.
fn words(name: &str) -> Vec<String> {
    let (mut spaced, mut follows_lower_case) = (String::new(), false);
    for c in name.chars() {
        spaced.extend((follows_lower_case && c.is_uppercase()).then_some(' '));
        spaced.push(if c.is_alphabetic() { c.to_ascii_lowercase() } else { ' ' });
        follows_lower_case = c.is_lowercase();
    }
    spaced.split_whitespace().map(str::to_owned).collect()
}

/// Whether a header, an option or a variable of this name holds a secret, whatever its value.
pub fn is_sensitive(name: &str) -> bool {
    let words = words(name);
    let marks = |word: &String| {
        ["pass", "pwd", "pw", "token"].iter().any(|end| word.ends_with(end))
            && !["bypass", "compass", "oldpwd", "askpass"].contains(&word.as_str())
    };
    let joined = words.concat();
    (CERTAIN.split(' ').any(|word| joined.contains(word)) || words.iter().any(marks))
        && !words.last().is_some_and(|last| is_among(ABOUT, last))
        && name != "PWD"
}

/// Whether this value is a secret under this name.
pub fn is_secret_pair(name: &str, value: &str) -> bool {
    let mut words = words(name);
    while words.pop_if(|last| is_among(VARIANTS, last)).is_some() {}
    let is_possible = match words.as_slice() {
        // As a header or an option. A field of that name is most often a document's id.
        [.., session, id] if session == "session" && id == "id" => name.contains('-'),
        [.., kind, last] if last == "key" && is_among(OPEN_KEYS, kind) => false,
        // A shell variable such as `STRIPE_KEY` is a secret even if it is a word.
        [_, .., last] if last == "key" && !name.contains(char::is_lowercase) => return !is_common(value),
        [.., last] => is_among(POSSIBLE, last) || last.len() > 6 && last.ends_with("key"),
        [] => false,
    };
    !["", "true", "false"].contains(&value) && is_sensitive(name) || is_possible && is_distinctive(value)
}

/// Whether text that is equal to this value can only have come from it.
/// Words, numbers and dates are not: they may be a guard's name, a count, or a key in a summary.
pub fn is_distinctive(value: &str) -> bool {
    let has = |class: fn(char) -> bool| value.contains(class);
    let longest_word = value.split(|c: char| !c.is_alphanumeric()).map(str::len).max().unwrap_or(0);
    let has_symbol = has(|c| c.is_ascii_digit() || !c.is_alphanumeric() && !"-_./ ".contains(c));
    let has_mixed_case = has(char::is_lowercase) && value.chars().skip(1).any(char::is_uppercase);
    let is_mixed =
        value.len() >= 6 && has(char::is_alphabetic) && has_symbol || value.len() >= 8 && has_mixed_case;
    is_mixed || longest_word >= 16 && has(char::is_alphabetic) || longest_word >= 20 || value.len() > 26
}

pub fn is_common(value: &str) -> bool {
    value.len() < 4 || is_among(COMMON, &value.to_ascii_lowercase())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_values_are_judged_together() {
        for pair in [
            "PGPASSWORD=app",
            "MYSQL_PWD=x",
            "dbPass=x",
            "STRIPE_KEY=swordfish",
            "x-auth-key=a1b2c3d4",
            "sig=aB3dE6",
            "SIGNING_KEY_BASE64=aB3dE6",
            "STRIPE_KEY_LIVE_V2=aB3dE6",
            "X-Session-Id=aB3dE6",
        ] {
            assert!(pair.split_once('=').is_some_and(|(name, value)| is_secret_pair(name, value)), "{pair}");
        }
        for pair in [
            "PWD=/home/a1b2c3",
            "OLDPWD=/a1b2c3",
            "TOKENIZERS_PARALLELISM=a1b2c3",
            "passengers=2",
            "bypass=yes",
            "PASSWORD_FILE=/run/a1",
            "Idempotency-Key=a1b2c3d4",
            "key=name",
            "CACHE_KEY_V2=a1b2c3d4",
            "session_id=a1b2c3d4",
            "keeps_token=true",
            "GIT_AUTHOR_NAME=a1b2c3d4",
        ] {
            assert!(pair.split_once('=').is_some_and(|(name, value)| !is_secret_pair(name, value)), "{pair}");
        }
    }
}
