//! Macros that compile only while a type has the stated shape.

/// The type has these traits, and may cross threads.
macro_rules! traits {
    ($($type:ty),+ => $($bounds:tt)+) => {
        const _: () = {
            const fn has<T: Send + Sync + $($bounds)+>() {}
            $(has::<$type>();)+
        };
    };
}

/// The struct has at least these fields.
macro_rules! fields {
    ($type:ty { $($field:ident: $field_type:ty),+ $(,)? }) => {
        const _: fn(&$type) = |value| {
            // A pointer, since a reference could be coerced to another type.
            $(let _: *const $field_type = &raw const value.$field;)+
        };
    };
}

/// The struct has exactly these fields, so users can write it as a literal.
macro_rules! all_fields {
    ($type:ident { $($field:ident: $field_type:ty),+ $(,)? }) => {
        const _: fn(($($field_type,)+)) -> $type = |($($field,)+)| $type { $($field),+ };
    };
}

/// The enum has at least these variants, which users can make.
macro_rules! variants {
    ($type:ident { $($variant:ident $(($inner:ty))?),+ $(,)? }) => {
        $(const _: $(fn($inner) ->)? $type = $type::$variant;)+
    };
}

/// The enum has exactly these variants, so users can match it with no wildcard.
macro_rules! all_variants {
    ($type:ident { $($variant:ident),+ $(,)? }) => {
        variants!($type { $($variant),+ });
        const _: fn($type) = |value| match value { $($type::$variant => ()),+ };
    };
}

/// The future has this output, and may be awaited in a scenario, which needs `Send`.
pub fn gives<T>(_: impl Future<Output = T> + Send) {}
