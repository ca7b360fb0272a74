//! Undoes the escapes and encodings in a text, and remembers where each result came from.

use std::ops::Range;

use base64::Engine;
use base64::alphabet::STANDARD;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};

/// How many encodings may lie on top of each other, as in a URL in JSON in a quoted log line.
pub(super) const MOST_LAYERS: usize = 4;
/// Six bytes in Base64.
const SHORTEST_RUN: usize = 8;
/// Tools wrap Base64 at this column, or at 76.
const SHORTEST_WRAPPED_LINE: usize = 64;

const LENIENT: GeneralPurpose = GeneralPurpose::new(
    &STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_allow_trailing_bits(true)
        .with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

const ENTITIES: [(&[u8], char); 5] =
    [(b"&amp;", '&'), (b"&lt;", '<'), (b"&gt;", '>'), (b"&quot;", '"'), (b"&apos;", '\'')];

/// A text with one layer of escapes taken off.
pub(super) struct Unescaped {
    pub bytes: Vec<u8>,
    /// For each of `bytes`, and for their end, the offset in the original.
    origins: Vec<usize>,
}

impl Unescaped {
    /// Reads the escapes of URLs, JSON, Go, Python, shells, SQL and XML. `None` if there are none.
    pub fn of(text: &[u8]) -> Option<Self> {
        (0..text.len()).find(|at| escape(&text[*at..]).is_some())?;
        let (mut bytes, mut origins, mut at) = (Vec::new(), Vec::new(), 0);
        while at < text.len() {
            let (meaning, length) = escape(&text[at..]).unwrap_or((Meaning::Byte(text[at]), 1));
            match meaning {
                Meaning::Byte(byte) => bytes.push(byte),
                Meaning::Char(c) => bytes.extend(c.encode_utf8(&mut [0; 4]).bytes()),
            }
            origins.resize(bytes.len(), at);
            at += length;
        }
        origins.push(at);
        Some(Self { bytes, origins })
    }

    /// Where a part of `bytes` stood in the original.
    pub fn origin(&self, part: Range<usize>) -> Range<usize> {
        self.origins[part.start]..self.origins[part.end]
    }
}

enum Meaning {
    Byte(u8),
    Char(char),
}

/// The escape with which `text` begins, and its length.
fn escape(text: &[u8]) -> Option<(Meaning, usize)> {
    let digits = |at: Range<usize>, radix| number(text.get(at)?, radix);
    let byte = |at: Range<usize>, radix| Some((Meaning::Byte(digits(at.clone(), radix)?.try_into().ok()?), at.end));
    let character = |code, length| Some((Meaning::Char(char::from_u32(code)?), length));
    match text {
        [b'%', ..] => byte(1..3, 16),
        [b'\\', b'x', ..] => byte(2..4, 16),
        [b'\\', b'0'..=b'3', ..] => byte(1..4, 8),
        [b'\\', b'U', ..] => character(digits(2..10, 16)?, 10),
        [b'\\', b'u', ..] => character(digits(2..6, 16)?, 6).or_else(|| {
            let pair = [digits(2..6, 16)? as u16, digits(8..12, 16)? as u16];
            Some((Meaning::Char(char::decode_utf16(pair).next()?.ok()?), 12))
        }),
        [b'\\', b'n', ..] => Some((Meaning::Byte(b'\n'), 2)),
        [b'\\', b'r', ..] => Some((Meaning::Byte(b'\r'), 2)),
        [b'\\', b't', ..] => Some((Meaning::Byte(b'\t'), 2)),
        [b'\\', next, ..] if next.is_ascii_punctuation() || *next == b' ' => Some((Meaning::Byte(*next), 2)),
        [b'\'', b'\'', ..] => Some((Meaning::Byte(b'\''), 2)),
        [b'&', b'#', rest @ ..] => {
            let end = 2 + rest.iter().take(8).position(|byte| *byte == b';')?;
            character(if rest[0] == b'x' { digits(3..end, 16)? } else { digits(2..end, 10)? }, end + 1)
        }
        [b'&', ..] => {
            ENTITIES.iter().find(|(name, _)| text.starts_with(name)).map(|(n, c)| (Meaning::Char(*c), n.len()))
        }
        _ => None,
    }
}

fn number(digits: &[u8], radix: u32) -> Option<u32> {
    u32::from_str_radix(str::from_utf8(digits).ok()?, radix).ok()
}

/// Each part of `text` that may be Base64, hexadecimal or a printed list of bytes, with what it may mean.
pub(super) fn encoded_runs(text: &[u8]) -> impl Iterator<Item = (Range<usize>, Vec<Vec<u8>>)> {
    let is_base64 = |before: &[u8], byte: u8| match byte {
        b'\n' => before.iter().rev().take_while(|byte| **byte != b'\n').count() >= SHORTEST_WRAPPED_LINE,
        _ => byte.is_ascii_alphanumeric() || b"+/-_".contains(&byte),
    };
    let words = runs(text, is_base64).map(|run| {
        let word = &text[run.clone()];
        let padding = text[run.end..].iter().take(2).take_while(|byte| **byte == b'=').count();
        (run.start..run.end + padding, base64(word).chain(hexadecimal(word)).collect())
    });
    // Go prints a Secret's value as `[104 117 110]`.
    let lists = runs(text, |_, byte| byte.is_ascii_digit() || b", +".contains(&byte)).filter_map(|run| {
        let numbers = text[run.clone()].split(|byte| !byte.is_ascii_digit()).filter(|digits| !digits.is_empty());
        let bytes = numbers.map(|digits| number(digits, 10)?.try_into().ok()).collect::<Option<_>>()?;
        Some((run, vec![bytes]))
    });
    words.chain(lists)
}

/// The long stretches of bytes that `continues` accepts, given the stretch so far.
fn runs(text: &[u8], continues: impl Fn(&[u8], u8) -> bool) -> impl Iterator<Item = Range<usize>> {
    let mut start = 0;
    (0..=text.len()).filter_map(move |end| {
        if text.get(end).is_some_and(|byte| continues(&text[start..end], *byte)) {
            return None;
        }
        let run = std::mem::replace(&mut start, end + 1)..end;
        (run.len() >= SHORTEST_RUN).then_some(run)
    })
}

/// In either alphabet. Other text may stand directly before the encoded part, so it is read from four offsets.
fn base64(word: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    let standard = |byte: &u8| match byte {
        b'\n' => None,
        b'-' => Some(b'+'),
        b'_' => Some(b'/'),
        _ => Some(*byte),
    };
    let word: Vec<_> = word.iter().filter_map(standard).collect();
    (0..4).filter_map(move |offset| {
        let part = word.get(offset..).filter(|part| part.len() >= SHORTEST_RUN)?;
        LENIENT.decode(&part[..part.len() - usize::from(part.len() % 4 == 1)]).ok()
    })
}

fn hexadecimal(word: &[u8]) -> Option<Vec<u8>> {
    // A value that was cut short may end in half a byte.
    let digits = word.strip_prefix(b"0x").unwrap_or(word);
    hex::decode(&digits[..digits.len() / 2 * 2]).ok()
}

/// `bytes` as text, if a person could have written them. Decoding an ordinary word gives other bytes.
pub(super) fn readable(bytes: &[u8]) -> Option<&str> {
    str::from_utf8(bytes).ok().filter(|text| !text.contains(|c: char| c.is_control() && !c.is_ascii_whitespace()))
}

/// A URL's query writes a space as `+`. Both sides of a comparison go through this, so it does not matter which it is.
pub(super) fn without_plus(bytes: &[u8]) -> Vec<u8> {
    bytes.iter().map(|byte| if *byte == b'+' { b' ' } else { *byte }).collect()
}
