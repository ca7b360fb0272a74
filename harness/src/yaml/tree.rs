//! A tree that remembers where each value stood, and gives it the meaning that it has for kubectl.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::value::SeqAccessDeserializer;
use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_saphyr::{Spanned, Tagged};

use super::{Dialect, Position, TextError, scalar};

/// As a JSON value, a map takes over 600 bytes however little it holds, and a run keeps several copies of an install.
const MAX_MAPS: usize = 250_000;

#[derive(Clone)]
pub(crate) struct Node {
    pub at: Position,
    pub content: Content,
}

#[derive(Clone)]
pub(crate) enum Content {
    /// A scalar's text as it was written, and its meaning if that is not the text itself.
    Scalar(String, Option<Value>),
    List(Vec<Node>),
    Map(Vec<Entry>),
}

#[derive(Clone)]
pub(crate) struct Entry {
    pub key: String,
    pub at: Position,
    pub value: Node,
}

impl Node {
    pub fn entries(&self) -> &[Entry] {
        if let Content::Map(entries) = &self.content { entries } else { &[] }
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        self.entries().iter().find(|entry| entry.key == key && !entry.value.is_null()).map(|entry| &entry.value)
    }

    /// The value of `key`, or else this node: the nearest place that a message can point to.
    pub fn key(&self, key: &str) -> &Self {
        self.get(key).unwrap_or(self)
    }

    /// Like [`Node::key`], for an item of a list.
    pub fn item(&self, index: usize) -> &Self {
        if let Content::List(items) = &self.content { items.get(index).unwrap_or(self) } else { self }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.content, Content::Scalar(_, Some(Value::Null)))
    }

    pub fn as_str(&self) -> Option<&str> {
        if let Content::Scalar(text, None) = &self.content { Some(text) } else { None }
    }

    /// The node's type, in words for a message.
    pub fn sort(&self) -> &'static str {
        match &self.content {
            Content::Scalar(_, Some(Value::Null)) => "nothing",
            Content::Scalar(_, Some(Value::Bool(_))) => "a boolean",
            Content::Scalar(_, Some(Value::Number(_))) => "a number",
            Content::Scalar(..) => "text",
            Content::List(_) => "a list",
            Content::Map(_) => "a map",
        }
    }

    pub fn to_value(&self) -> Value {
        match &self.content {
            Content::Scalar(text, meaning) => meaning.clone().unwrap_or_else(|| text.as_str().into()),
            Content::List(items) => items.iter().map(Self::to_value).collect(),
            Content::Map(entries) => entries.iter().map(|entry| (&entry.key, entry.value.to_value())).collect(),
        }
    }
}

pub(super) type Placed = Spanned<Tagged<Raw>>;

/// A value as the library reads it, with its aliases written out.
pub(super) enum Raw {
    Text(String),
    /// A null, a boolean or a number, for which the library's rules differ from kubectl's.
    Typed,
    List(Vec<Placed>),
    Map(Vec<(Placed, Placed)>),
}

impl<'de> Deserialize<'de> for Raw {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::Typed)
    }
}

macro_rules! typed {
    ($($visit:ident($($value:ty)?)),+) => { $(fn $visit<E: Error>(self $(, _: $value)?) -> Result<Raw, E> { Ok(self) })+ };
}

impl<'de> Visitor<'de> for Raw {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value")
    }

    typed!(visit_unit(), visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64));

    fn visit_str<E: Error>(self, text: &str) -> Result<Self, E> {
        Ok(Self::Text(text.to_owned()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Self, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(items)).map(Self::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect::<Result<_, _>>().map(Self::Map)
    }
}

pub(super) struct Builder<'a> {
    pub text: &'a str,
    pub dialect: Dialect,
    pub maps: usize,
}

impl Builder<'_> {
    pub fn node(&mut self, raw: Placed) -> Result<Node, TextError> {
        let (at, span) = (Position::from(raw.referenced), raw.defined.span());
        let [start, length] = [span.byte_offset(), span.byte_len()].map(|it| it.unwrap_or_default() as usize);
        let written = self.text.get(start..start + length).unwrap_or_default();
        // The span of a block scalar begins after its indentation, and that of a quoted one has the quotes.
        let is_plain = |text| text == written && !self.text[..start].trim_end_matches(' ').ends_with(['\n', '\r']);
        let Tagged(value, tag) = raw.value;
        let content = match value {
            Raw::Text(text) if tag.is_some() || !is_plain(&text) => Content::Scalar(text, None),
            Raw::Text(_) | Raw::Typed => {
                let text = if tag.is_some() { written.trim_matches(['"', '\'']) } else { written }.to_owned();
                let is_typed = tag.is_none_or(|tag| tag.starts_with("tag:yaml.org"));
                let meaning = scalar::meaning(&text).filter(|_| is_typed);
                Content::Scalar(text, meaning)
            }
            Raw::List(items) => Content::List(items.into_iter().map(|it| self.node(it)).collect::<Result<_, _>>()?),
            Raw::Map(_) if self.maps == MAX_MAPS => {
                return Err(at.error(format_args!("the file has more than the limit of {MAX_MAPS} maps")));
            }
            Raw::Map(pairs) => Content::Map(self.entries(pairs)?),
        };
        Ok(Node { at, content })
    }

    fn entries(&mut self, pairs: Vec<(Placed, Placed)>) -> Result<Vec<Entry>, TextError> {
        self.maps += 1;
        let (mut own, mut merged) = (BTreeMap::<String, Entry>::new(), BTreeMap::new());
        for (key, value) in pairs {
            let (Node { at, content }, value) = (self.node(key)?, self.node(value)?);
            let Content::Scalar(key, _) = content else { return Err(at.error("a key must be text")) };
            if key == "<<" {
                let maps = if let Content::List(items) = &value.content { items } else { std::slice::from_ref(&value) };
                if let Some(other) = maps.iter().find(|map| !matches!(map.content, Content::Map(_))) {
                    return Err(other.at.error("`<<` merges a map or a list of maps"));
                }
                for entry in maps.iter().rev().flat_map(Node::entries) {
                    merged.insert(entry.key.clone(), entry.clone());
                    if self.dialect != Dialect::Config {
                        own.remove(&entry.key);
                    }
                }
                continue;
            }
            if let Some(first) = own.get(&key).filter(|_| self.dialect != Dialect::Generated)
                && (self.dialect == Dialect::Config || first.value.to_value() != value.to_value())
            {
                let (key, line) = (key.escape_debug(), first.at.line);
                return Err(at.error(format_args!("duplicate key `{key}`, first given on line {line}")));
            }
            own.insert(key.clone(), Entry { key, at, value });
        }
        merged.append(&mut own);
        Ok(merged.into_values().collect())
    }
}
