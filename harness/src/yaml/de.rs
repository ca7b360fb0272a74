//! Fills serde types from a tree, so that every error has a position and a misspelling a remedy.

use std::fmt::Display;

use serde::de::value::{MapDeserializer, SeqDeserializer, StrDeserializer};
use serde::de::{self, DeserializeOwned, Deserializer, Expected, IntoDeserializer, Visitor};
use serde_json::Value;

use super::{Content, Entry, Node, Position, TextError};
use crate::suggest::advice;

/// Where a string is wanted, any scalar gives its text as it was written: `1.10` stays `1.10`.
pub(crate) fn deserialize<T: DeserializeOwned>(node: &Node) -> Result<T, TextError> {
    Reader { node, name: None }.locate(T::deserialize)
}

impl de::Error for TextError {
    fn custom<T: Display>(cause: T) -> Self {
        Self { at: None, cause: cause.to_string() }
    }

    fn invalid_type(found: de::Unexpected, expected: &dyn Expected) -> Self {
        let found = match found {
            de::Unexpected::Bool(_) => "a boolean",
            de::Unexpected::Str(_) => "text",
            de::Unexpected::Seq => "a list",
            de::Unexpected::Map => "a map",
            de::Unexpected::Unit => "nothing",
            _ => "a number",
        };
        Self::custom(format_args!("expected {expected}, found {found}"))
    }

    fn invalid_value(_: de::Unexpected, expected: &dyn Expected) -> Self {
        Self::custom(format_args!("expected {expected}"))
    }

    fn unknown_variant(word: &str, known: &'static [&'static str]) -> Self {
        let advice = advice(word, known, "it can be");
        Self::custom(format_args!("unknown choice; {advice}"))
    }

    fn unknown_field(key: &str, known: &'static [&'static str]) -> Self {
        let advice = advice(key, known, "the keys here are");
        // In `{key:value}` a missing space makes the value a part of the key.
        match key.split_once([':', '=']) {
            Some((key, _)) => {
                Self::custom(format_args!("unknown key; write `{}: ` with a colon and a space", key.escape_debug()))
            }
            None => Self::custom(format_args!("unknown key `{}`; {advice}", key.escape_debug())),
        }
    }

    fn missing_field(key: &'static str) -> Self {
        Self::custom(format_args!("`{key}` is missing"))
    }
}

impl TextError {
    fn or_at(mut self, at: Position) -> Self {
        self.at.get_or_insert(at);
        self
    }
}

#[derive(Clone, Copy)]
struct Reader<'a> {
    node: &'a Node,
    /// The key that the node stands under.
    name: Option<&'a str>,
}

impl<'a> Reader<'a> {
    fn locate<T>(self, read: impl FnOnce(Self) -> Result<T, TextError>) -> Result<T, TextError> {
        read(self).map_err(|error| error.or_at(self.node.at))
    }

    fn mismatch(self, expected: &str) -> TextError {
        let place = self.name.map(|n| format!(" in `{}`", n.escape_debug()));
        let (place, found) = (place.unwrap_or_default(), self.node.sort());
        let cause = format!("expected {expected}{place}, found {found}");
        self.node.at.error(cause)
    }

    fn list<V: Visitor<'a>>(self, items: &'a [Node], visitor: V) -> Result<V::Value, TextError> {
        let items = items.iter().map(|node| Reader { node, ..self });
        self.locate(|_| visitor.visit_seq(SeqDeserializer::new(items)))
    }
}

impl<'a> IntoDeserializer<'a, TextError> for Reader<'a> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'a> Deserializer<'a> for Reader<'a> {
    type Error = TextError;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, TextError> {
        self.locate(|_| match &self.node.content {
            Content::Scalar(_, Some(Value::Null)) => visitor.visit_unit(),
            Content::Scalar(_, Some(Value::Bool(flag))) => visitor.visit_bool(*flag),
            Content::Scalar(_, Some(Value::Number(n))) => match (n.as_u64(), n.as_i64()) {
                (Some(whole), _) => visitor.visit_u64(whole),
                (_, Some(negative)) => visitor.visit_i64(negative),
                _ => visitor.visit_f64(n.as_f64().unwrap_or_default()),
            },
            Content::Scalar(text, _) => visitor.visit_str(text),
            Content::List(items) => self.list(items, visitor),
            Content::Map(_) => self.deserialize_map(visitor),
        })
    }

    fn deserialize_string<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, TextError> {
        match &self.node.content {
            Content::Scalar(text, _) => self.locate(|_| visitor.visit_str(text)),
            _ => Err(self.mismatch("text")),
        }
    }

    fn deserialize_bool<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, TextError> {
        match &self.node.content {
            Content::Scalar(_, Some(Value::Bool(flag))) => visitor.visit_bool(*flag),
            _ => Err(self.mismatch("`true` or `false`")),
        }
    }

    fn deserialize_u64<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, TextError> {
        match &self.node.content {
            Content::Scalar(text, _) if let Ok(number) = text.parse() => self.locate(|_| visitor.visit_u64(number)),
            _ => Err(self.mismatch("a whole number from 1 up")),
        }
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, TextError> {
        if self.node.is_null() { visitor.visit_none() } else { self.locate(|reader| visitor.visit_some(reader)) }
    }

    /// A newtype around a list also takes a single item.
    fn deserialize_newtype_struct<V: Visitor<'a>>(self, _: &'static str, visitor: V) -> Result<V::Value, TextError> {
        if self.node.is_null() || matches!(self.node.content, Content::List(_)) {
            visitor.visit_newtype_struct(self)
        } else {
            visitor.visit_newtype_struct(SeqDeserializer::new(std::iter::once(self)))
        }
    }

    fn deserialize_seq<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, TextError> {
        match &self.node.content {
            Content::List(items) => self.list(items, visitor),
            _ if self.node.is_null() => self.list(&[], visitor),
            _ => Err(self.mismatch("a list (each item after `- `)")),
        }
    }

    fn deserialize_map<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, TextError> {
        if !self.node.is_null() && !matches!(self.node.content, Content::Map(_)) {
            return Err(self.mismatch("a map of `key: value`"));
        }
        let entries = self.node.entries().iter().map(|entry| {
            let (node, name) = (&entry.value, Some(&*entry.key));
            (Key(entry), Reader { node, name })
        });
        self.locate(|_| visitor.visit_map(MapDeserializer::new(entries)))
    }

    fn deserialize_struct<V: Visitor<'a>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, TextError> {
        self.deserialize_map(visitor)
    }

    fn deserialize_enum<V: Visitor<'a>>(
        self,
        _: &'static str,
        choices: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, TextError> {
        match &self.node.content {
            Content::Scalar(text, _) => self.locate(|_| visitor.visit_enum(StrDeserializer::new(text))),
            _ => Err(self.mismatch(&format!("`{}`", choices.join("` or `")))),
        }
    }

    serde::forward_to_deserialize_any! {
        <W: Visitor<'a>>
        i8 i16 i32 i64 u8 u16 u32 f32 f64 char str bytes byte_buf unit unit_struct tuple
        tuple_struct identifier ignored_any
    }
}

struct Key<'a>(&'a Entry);

impl<'a> IntoDeserializer<'a, TextError> for Key<'a> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'a> Deserializer<'a> for Key<'a> {
    type Error = TextError;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, TextError> {
        let read = visitor.visit_str::<TextError>(&self.0.key);
        read.map_err(|error| error.or_at(self.0.at))
    }

    serde::forward_to_deserialize_any! {
        <W: Visitor<'a>>
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
        unit_struct newtype_struct seq tuple tuple_struct map struct enum identifier ignored_any
    }
}
