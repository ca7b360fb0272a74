//! Values of the configuration that can be written in more than one shape.

use std::borrow::Cow;
use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::file::{PickedOwner, ReadyWhen};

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

impl<'de> Deserialize<'de> for OneOrMany {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

impl<'de> Visitor<'de> for OneOrMany {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("text or a list; put what reads as a number or a boolean in quotes")
    }

    fn visit_unit<E: Error>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_str<E: Error>(self, one: &str) -> Result<Self, E> {
        Ok(Self(vec![one.to_owned()]))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, many: A) -> Result<Self, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(many)).map(Self)
    }
}

impl<'de> Deserialize<'de> for CommandLine {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(CommandLineVisitor)
    }
}

struct CommandLineVisitor;

impl CommandLineVisitor {
    fn checked<E: Error>(words: Vec<String>) -> Result<CommandLine, E> {
        if words.first().is_none_or(|first| first.trim().is_empty()) {
            return Err(E::custom("the command is empty; name a program to run"));
        }
        if words.iter().any(|word| word.contains('\0')) {
            return Err(E::custom("a command cannot hold a NUL character"));
        }
        Ok(CommandLine(words))
    }
}

impl<'de> Visitor<'de> for CommandLineVisitor {
    type Value = CommandLine;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a command, as a list of words or as one string")
    }

    fn visit_str<E: Error>(self, line: &str) -> Result<CommandLine, E> {
        let words = shlex::split(line).ok_or_else(|| E::custom("the command has an open quote"))?;
        let is_operator = |word: &String| ["&&", "||", "|", ";", ">", "<"].contains(&&**word);
        let assigns = words.first().is_some_and(|first| first.contains('='));
        if assigns || words.iter().any(is_operator) {
            return Err(E::custom("no shell runs this command; for one, write [sh, -c, \"...\"]"));
        }
        Self::checked(words)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, words: A) -> Result<CommandLine, A::Error> {
        Self::checked(Vec::deserialize(SeqAccessDeserializer::new(words))?)
    }
}

impl<'de> Deserialize<'de> for Ready {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ReadyVisitor)
    }
}

struct ReadyVisitor;

impl<'de> Visitor<'de> for ReadyVisitor {
    type Value = Ready;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("`quiet`, `{condition: TYPE}` or `{field: PATH, equals: VALUE}`")
    }

    fn visit_str<E: Error>(self, word: &str) -> Result<Ready, E> {
        match word {
            "quiet" => Ok(Ready::Quiet),
            _ => Err(E::invalid_value(serde::de::Unexpected::Str(word), &self)),
        }
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Ready, A::Error> {
        ReadyWhen::deserialize(MapAccessDeserializer::new(map)).map(Ready::When)
    }
}

impl<'de> Deserialize<'de> for Owner {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(OwnerVisitor)
    }
}

struct OwnerVisitor;

impl<'de> Visitor<'de> for OwnerVisitor {
    type Value = Owner;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a file, or `{file: PATH, kind: KIND}`")
    }

    fn visit_str<E: Error>(self, path: &str) -> Result<Owner, E> {
        Ok(Owner::File(path.to_owned()))
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Owner, A::Error> {
        PickedOwner::deserialize(MapAccessDeserializer::new(map)).map(Owner::Picked)
    }
}
