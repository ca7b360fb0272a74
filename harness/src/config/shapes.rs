//! Values of the configuration that can be written in more than one shape.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{Error, MapAccess, SeqAccess, Unexpected, Visitor};
use serde::{Deserialize, Deserializer};

use super::file::{PickedOwner, ReadyWhen};

pub(super) const EMPTY_COMMAND: &str = "the command is empty; name a program to run";

/// One string, or a list of them.
#[derive(Default)]
pub(super) struct OneOrMany(pub Vec<String>);

/// In the schema, a string that may be written as a number or a boolean.
pub(super) enum Scalar {}

/// A program and its arguments: a list, or one string that is split as a shell would.
pub(super) struct CommandLine(pub Vec<String>);

pub(super) enum Ready {
    Quiet,
    When(ReadyWhen),
}

pub(super) enum Owner {
    File(String),
    Picked(PickedOwner),
}

/// A key whose items are all commented out has no value.
pub(super) fn or_empty<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(value: D) -> Result<T, D::Error> {
    Option::deserialize(value).map(Option::unwrap_or_default)
}

pub(super) fn one_or_many<'de, D: Deserializer<'de>, T: From<String>>(value: D) -> Result<Vec<T>, D::Error> {
    or_empty(value).map(|OneOrMany(all)| all.into_iter().map(T::from).collect())
}

pub(super) fn command_line<'de, D: Deserializer<'de>>(value: D) -> Result<Option<Vec<String>>, D::Error> {
    Ok(Option::deserialize(value)?.map(|CommandLine(words)| words))
}

macro_rules! schema {
    ($name:ident, $generator:pat => $schema:tt) => {
        impl JsonSchema for $name {
            fn inline_schema() -> bool {
                true
            }
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }
            fn json_schema($generator: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    };
}

schema!(Scalar, _ => {"type": ["string", "number", "boolean"]});
schema!(OneOrMany, _ => {"type": ["string", "array"], "items": {"type": "string"}});
schema!(CommandLine, generator => {
    "type": ["string", "array"], "minItems": 1, "items": generator.subschema_for::<Scalar>()
});
schema!(Ready, generator => {
    "anyOf": [{"const": "quiet"}, generator.subschema_for::<ReadyWhen>()]
});
schema!(Owner, generator => {
    "anyOf": [{"type": "string"}, generator.subschema_for::<PickedOwner>()]
});

/// Text, or else a `T`. Unlike an untagged enum, this keeps the place and the cause of an error inside the `T`.
enum TextOr<T> {
    Text(String),
    Other(T),
}

/// How the `T` of a [`TextOr`] is written.
enum Collection {
    List,
    Map,
}

struct TextOrVisitor<T>(Collection, &'static str, PhantomData<T>);

fn text_or<'de, T: Deserialize<'de>, D: Deserializer<'de>>(
    value: D,
    other: Collection,
    expected: &'static str,
) -> Result<TextOr<T>, D::Error> {
    value.deserialize_any(TextOrVisitor(other, expected, PhantomData))
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for TextOrVisitor<T> {
    type Value = TextOr<T>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.1)
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Self::Value, E> {
        Ok(TextOr::Text(text.to_owned()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Self::Value, A::Error> {
        match self.0 {
            Collection::List => T::deserialize(SeqAccessDeserializer::new(items)).map(TextOr::Other),
            Collection::Map => Err(Error::invalid_type(Unexpected::Seq, &self)),
        }
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
        match self.0 {
            Collection::Map => T::deserialize(MapAccessDeserializer::new(map)).map(TextOr::Other),
            Collection::List => Err(Error::invalid_type(Unexpected::Map, &self)),
        }
    }
}

impl<'de> Deserialize<'de> for OneOrMany {
    fn deserialize<D: Deserializer<'de>>(value: D) -> Result<Self, D::Error> {
        match text_or(value, Collection::List, "text or a list; put what reads as a number or a boolean in quotes")? {
            TextOr::Text(one) => Ok(Self(vec![one])),
            TextOr::Other(many) => Ok(Self(many)),
        }
    }
}

impl<'de> Deserialize<'de> for CommandLine {
    fn deserialize<D: Deserializer<'de>>(value: D) -> Result<Self, D::Error> {
        let words = match text_or(value, Collection::List, "a command, as a list of words or as one string")? {
            TextOr::Text(line) => split(&line).map_err(Error::custom)?,
            TextOr::Other(words) => words,
        };
        if words.first().is_none_or(|first| first.trim().is_empty()) {
            return Err(Error::custom(EMPTY_COMMAND));
        }
        if words.iter().any(|word| word.contains('\0')) {
            return Err(Error::custom("a command cannot hold a NUL character"));
        }
        Ok(Self(words))
    }
}

fn split(line: &str) -> Result<Vec<String>, &'static str> {
    let words = shlex::split(line).ok_or("the command has an open quote")?;
    let is_operator = |word: &String| ["&&", "||", "|", ";", ">", "<"].contains(&&**word);
    let assigns = words.first().is_some_and(|first| first.contains('='));
    if assigns || words.iter().any(is_operator) {
        return Err("no shell runs this command; for one, write [sh, -c, \"...\"]");
    }
    Ok(words)
}

impl<'de> Deserialize<'de> for Ready {
    fn deserialize<D: Deserializer<'de>>(value: D) -> Result<Self, D::Error> {
        let expected = "`quiet`, `{condition: TYPE}` or `{field: PATH, equals: VALUE}`";
        match text_or(value, Collection::Map, expected)? {
            TextOr::Text(word) if word == "quiet" => Ok(Self::Quiet),
            TextOr::Text(word) => Err(Error::invalid_value(Unexpected::Str(&word), &expected)),
            TextOr::Other(when) => Ok(Self::When(when)),
        }
    }
}

impl<'de> Deserialize<'de> for Owner {
    fn deserialize<D: Deserializer<'de>>(value: D) -> Result<Self, D::Error> {
        match text_or(value, Collection::Map, "a file, or `{file: PATH, kind: KIND}`")? {
            TextOr::Text(path) => Ok(Self::File(path)),
            TextOr::Other(picked) => Ok(Self::Picked(picked)),
        }
    }
}
