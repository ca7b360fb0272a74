//! Keeps text from the cluster from acting on whatever shows it.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// The fields that hold prose or logs. A line break anywhere else would forge a line of output.
const PROSE: [&str; 7] = ["broke", "notes", "reason", "remedy", "retain", "summary", "trouble"];

/// Whether a character steers a terminal, reorders or hides text, or is not allowed in XML.
fn acts(c: char) -> bool {
    c.is_control()
        || matches!(c,
            '\u{061c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}'
            | '\u{2060}'..='\u{206f}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

/// `text` on one line, with each character that acts spelt out, as in `\u{1b}`.
pub fn line(text: &str) -> String {
    let mut inert = String::with_capacity(text.len());
    for c in text.chars() {
        if acts(c) {
            inert.extend(c.escape_default());
        } else {
            inert.push(c);
        }
    }
    inert
}

/// Like [`line`], but line breaks stay and tabs become spaces.
pub fn lines(text: &str) -> String {
    let text = text.replace("\r\n", "\n").replace('\t', "    ");
    text.split('\n').map(line).collect::<Vec<_>>().join("\n")
}

/// A copy in which every string is inert, so that no format can forget one.
pub fn copy<T: Serialize + DeserializeOwned>(value: &T) -> serde_json::Result<T> {
    let mut json = serde_json::to_value(value)?;
    defuse(&mut json, false);
    serde_json::from_value(json)
}

fn defuse(json: &mut Value, prose: bool) {
    match json {
        Value::String(text) if prose => *text = lines(text),
        Value::String(text) => *text = line(text),
        Value::Array(items) => items.iter_mut().for_each(|item| defuse(item, prose)),
        Value::Object(fields) => {
            for (key, mut value) in std::mem::take(fields) {
                defuse(&mut value, PROSE.contains(&key.as_str()));
                fields.insert(line(&key), value);
            }
        }
        _ => {}
    }
}

/// Breaks up what CI servers would take for a command in their log.
pub fn for_ci_log(text: &str) -> String {
    escape_commands(text, |c| format!("\\{c}"))
}

/// The same in a format that has a way to `escape` a character, and so keeps its meaning.
pub fn escape_commands(text: &str, escape: impl Fn(char) -> String) -> String {
    let defuse = |line: &str| {
        let starts = ["##", "##vso", "##teamcity"].into_iter();
        let line = starts.fold(line.to_owned(), |line, start| {
            line.replace(&format!("{start}["), &format!("{start}{}", escape('[')))
        });
        if line.trim_start().starts_with("::") { line.replacen(':', &escape(':'), 1) } else { line }
    };
    text.split_inclusive('\n').map(defuse).collect()
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use super::*;

    #[rstest]
    #[case("\x1b[2Jx", r"\u{1b}[2Jx")]
    #[case("\u{9b}2J", r"\u{9b}2J")]
    #[case("a\u{202e}b\u{2066}", r"a\u{202e}b\u{2066}")]
    #[case("a\r\nb\0", r"a\r\nb\u{0}")]
    #[case("naïve \"名\" \\", "naïve \"名\" \\")]
    fn spells_out_what_acts(#[case] text: &str, #[case] expected: &str) {
        assert_eq!(line(text), expected);
        assert_eq!(line(expected), expected);
    }

    #[test]
    fn only_prose_keeps_its_line_breaks() {
        let stored = json!({"name": "a\nb", "notes": ["a\r\nb\x07"], "images": {"\x1b": "x"}});
        let inert = json!({"name": "a\\nb", "notes": ["a\nb\\u{7}"], "images": {"\\u{1b}": "x"}});
        assert_eq!(copy(&stored).unwrap(), inert);
    }

    #[test]
    fn ci_commands_are_broken_up() {
        assert_eq!(
            for_ci_log("  ::error::x\nsee ##[group]y\nkube::Api\n"),
            "  \\::error::x\nsee ##\\[group]y\nkube::Api\n"
        );
    }
}
