//! Builds trees from the parser's events, within fixed limits.

use std::borrow::Cow;
use std::collections::HashMap;
use std::rc::Rc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::IgnoredAny;
use serde_saphyr::granit_parser::{self as parser, Event, Marker, Parser, ScalarStyle, Tag};

use super::{Content, Entry, Node, Position, TextError, scalar, text};

/// The deepest CRDs in use have about half as many levels.
const MAX_DEPTH: usize = 100;
/// These two bound the memory that a file takes. As a JSON value, a map takes over 600 bytes however little it holds,
/// and a run keeps several copies of an install.
const MAX_VALUES: usize = 1_000_000;
const MAX_MAPS: usize = 250_000;
const MAX_ALIAS_VALUES: usize = 250_000;
const MAX_ALIAS_BYTES: usize = 16 << 20;

/// Who wrote a text, which decides what a repeated key means.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Dialect {
    /// A repeated key is an error, and a map's own keys win over merged ones.
    Config,
    /// A key repeated with another value is an error. As in kubectl, `<<` overrides earlier keys.
    Manifest,
    /// The output of a program, in which the last of repeated keys wins.
    Generated,
}

/// Hands each document that is not empty to `take`, so that only one tree is held at a time.
pub(crate) fn each_document(
    text: &str,
    dialect: Dialect,
    mut take: impl FnMut(Node) -> Result<(), TextError>,
) -> Result<(), TextError> {
    let text = without_marks(text);
    let mut builder = Builder {
        dialect,
        lines_before: 0,
        open: Vec::new(),
        anchors: HashMap::new(),
        values: 0,
        maps: 0,
        aliased: Size::default(),
    };
    for piece in split_json_stream(&text) {
        let read = builder.read(piece, &mut take);
        read.map_err(|error| text::with_hint(error, &text))?;
        builder.lines_before += text::after(piece).line - 1;
    }
    Ok(())
}

/// Drops byte order marks, which joining files leaves at the start of any line.
fn without_marks(text: &str) -> Cow<'_, str> {
    let text = text.trim_start_matches('\u{feff}');
    if text.contains("\n\u{feff}") { text.replace("\n\u{feff}", "\n").into() } else { text.into() }
}

/// kubectl takes JSON objects one after another, with no `---` between them.
fn split_json_stream(text: &str) -> Vec<&str> {
    if !text.trim_start().starts_with('{') {
        return vec![text];
    }
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let (mut pieces, mut start) = (Vec::new(), 0);
    while let Some(value) = stream.next() {
        if value.is_err() {
            return vec![text];
        }
        pieces.push(&text[start..stream.byte_offset()]);
        start = stream.byte_offset();
    }
    pieces
}

/// What a node amounts to with its aliases written out.
#[derive(Clone, Copy, Default)]
struct Size {
    values: usize,
    maps: usize,
    bytes: usize,
    depth: usize,
}

impl Size {
    fn add(&mut self, other: Self) {
        self.values += other.values;
        self.maps += other.maps;
        self.bytes += other.bytes;
        self.depth = self.depth.max(other.depth);
    }
}

/// A list or a map whose end has not come yet.
struct Open {
    at: Position,
    anchor: usize,
    children: Vec<Node>,
    size: Size,
}

struct Builder {
    dialect: Dialect,
    lines_before: usize,
    open: Vec<Open>,
    anchors: HashMap<usize, (Node, Size)>,
    values: usize,
    maps: usize,
    aliased: Size,
}

impl Builder {
    fn read(&mut self, text: &str, take: &mut impl FnMut(Node) -> Result<(), TextError>) -> Result<(), TextError> {
        let mut options = parser::Options::default();
        options.emit_comments = false;
        options.block_scalar_eof_without_line_feed = true;
        for event in Parser::new_from_str_with_options(text, options) {
            let (event, span) = event.map_err(|error| self.syntax_error(&error))?;
            let at = self.position(&span.start);
            let (node, size, anchor) = match event {
                Event::SequenceStart(_, anchor, _) | Event::MappingStart(_, anchor, _) => {
                    self.check_depth(at, 1)?;
                    self.open.push(Open { at, anchor, children: Vec::new(), size: Size::default() });
                    continue;
                }
                Event::SequenceEnd => self.close(false, at)?,
                Event::MappingEnd => self.close(true, at)?,
                Event::Scalar(text, style, anchor, tag) => {
                    let absent = style == ScalarStyle::Plain && span.is_empty();
                    let text = if absent { "" } else { &text };
                    let content = scalar_content(text, style, tag.as_deref(), at)?;
                    let size = Size { values: 1, bytes: text.len(), ..Size::default() };
                    (Node { at, content }, size, anchor)
                }
                Event::Alias(anchor) => self.alias(anchor, at)?,
                _ => continue,
            };
            self.count_value(node.at)?;
            if anchor != 0 {
                self.anchors.insert(anchor, (node.clone(), size));
            }
            match self.open.last_mut() {
                Some(parent) => {
                    parent.size.add(size);
                    parent.children.push(node);
                }
                None if node.is_null() => {}
                None => take(node)?,
            }
        }
        Ok(())
    }

    fn count_value(&mut self, at: Position) -> Result<(), TextError> {
        self.values += 1;
        let counts = [(self.values, MAX_VALUES, "values"), (self.maps + self.aliased.maps, MAX_MAPS, "maps")];
        match counts.into_iter().find(|(count, limit, _)| count > limit) {
            Some((_, limit, what)) => Err(at.error(format!("the file has more than the limit of {limit} {what}"))),
            None => Ok(()),
        }
    }

    fn position(&self, marker: &Marker) -> Position {
        Position { line: self.lines_before + marker.line(), column: marker.col() + 1 }
    }

    fn syntax_error(&self, error: &parser::ScanError) -> TextError {
        let at = self.position(error.marker());
        let cause = error.info();
        // The parser's own limit, which it meets first when it looks ahead.
        if cause.contains("recursion limit") {
            return too_deep(at);
        }
        // What follows this colon is a character of the text.
        let cause = cause.split(": `").next().unwrap_or_default();
        at.error(format!("not valid YAML: {cause}"))
    }

    fn check_depth(&self, at: Position, more: usize) -> Result<(), TextError> {
        if self.open.len() + more > MAX_DEPTH {
            return Err(too_deep(at));
        }
        Ok(())
    }

    fn alias(&mut self, anchor: usize, at: Position) -> Result<(Node, Size, usize), TextError> {
        let known = self.anchors.get(&anchor).cloned();
        let (node, size) = known.ok_or_else(|| at.error("this alias is inside its own anchor"))?;
        self.check_depth(at, size.depth)?;
        self.aliased.add(size);
        if self.aliased.values > MAX_ALIAS_VALUES || self.aliased.bytes > MAX_ALIAS_BYTES {
            return Err(at.error(format!(
                "aliases expand to more than the limit of {MAX_ALIAS_VALUES} values or {} MiB",
                MAX_ALIAS_BYTES >> 20
            )));
        }
        Ok((Node { at, ..node }, size, 0))
    }

    fn close(&mut self, is_map: bool, at: Position) -> Result<(Node, Size, usize), TextError> {
        let mut open = self.open.pop().ok_or_else(|| at.error("not valid YAML"))?;
        open.size.values += 1;
        open.size.depth += 1;
        open.size.maps += usize::from(is_map);
        self.maps += usize::from(is_map);
        let content = if is_map {
            Content::Map(self.entries(&open.children)?.into())
        } else {
            Content::List(open.children.into())
        };
        let at = open.at;
        Ok((Node { at, content }, open.size, open.anchor))
    }

    fn entries(&self, children: &[Node]) -> Result<Vec<Entry>, TextError> {
        let mut map = MapBuilder::default();
        for [key, value] in children.as_chunks::<2>().0 {
            let Content::Scalar(name, _) = &key.content else {
                return Err(key.at.error("a key must be text"));
            };
            if **name == *"<<" {
                for entry in merged(value)? {
                    if self.dialect != Dialect::Config || map.written(&entry.key).is_none() {
                        map.set(entry.clone(), false);
                    }
                }
                continue;
            }
            if let Some(first) = map.written(name) {
                let allowed = match self.dialect {
                    Dialect::Config => false,
                    Dialect::Manifest => first.value.to_value() == value.to_value(),
                    Dialect::Generated => true,
                };
                if !allowed {
                    return Err(key.at.error(format!(
                        "duplicate key `{}`, first given on line {}",
                        name.escape_debug(),
                        first.at.line
                    )));
                }
            }
            let entry = Entry { key: name.clone(), at: key.at, value: value.clone() };
            map.set(entry, true);
        }
        Ok(map.entries)
    }
}

fn too_deep(at: Position) -> TextError {
    at.error(format!("this is nested deeper than the limit of {MAX_DEPTH} levels"))
}

#[derive(Default)]
struct MapBuilder {
    entries: Vec<Entry>,
    /// Each key's index, and whether it was written in this map rather than merged into it.
    places: HashMap<Rc<str>, (usize, bool)>,
}

impl MapBuilder {
    fn written(&self, key: &str) -> Option<&Entry> {
        let &(index, written) = self.places.get(key)?;
        written.then(|| &self.entries[index])
    }

    fn set(&mut self, entry: Entry, written: bool) {
        let next = (self.entries.len(), written);
        let place = self.places.entry(entry.key.clone()).or_insert(next);
        place.1 = written;
        match self.entries.get_mut(place.0) {
            Some(old) => *old = entry,
            None => self.entries.push(entry),
        }
    }
}

/// The entries that `<<` brings, the strongest last.
fn merged(value: &Node) -> Result<impl Iterator<Item = &Entry>, TextError> {
    let maps = match &value.content {
        Content::List(items) => items,
        _ => std::slice::from_ref(value),
    };
    match maps.iter().find(|m| !matches!(m.content, Content::Map(_))) {
        Some(other) => Err(other.at.error("`<<` merges a map or a list of maps")),
        None => Ok(maps.iter().rev().flat_map(Node::entries)),
    }
}

fn scalar_content(text: &str, style: ScalarStyle, tag: Option<&Tag>, at: Position) -> Result<Content, TextError> {
    let typed = match tag {
        Some(tag) if tag.suffix() == "binary" => {
            let bytes = BASE64_STANDARD
                .decode(text.split_whitespace().collect::<String>())
                .map_err(|_| at.error("this `!!binary` value is not base64"))?;
            return Ok(Content::Scalar(String::from_utf8_lossy(&bytes).into(), None));
        }
        Some(tag) => matches!(tag.core_suffix(), Some("int" | "float" | "bool" | "null")),
        None => style == ScalarStyle::Plain,
    };
    let meaning = typed.then(|| scalar::meaning(text)).flatten();
    Ok(Content::Scalar(text.into(), meaning))
}
