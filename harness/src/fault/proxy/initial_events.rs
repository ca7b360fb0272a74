//! Turns a list into the events with which a watch of the same objects begins.

use std::collections::BTreeMap;

use bytes::{BufMut, Bytes};
use prost::Message;
use serde_json::{Value, json};

use crate::kube::object::Object;

/// On the bookmark after which a streaming list goes on as a watch.
const END_ANNOTATION: &str = "k8s.io/initial-events-end";
/// Every object in Kubernetes' protobuf encoding begins with it.
const PROTOBUF_MAGIC: &[u8] = b"k8s\0";

#[derive(Clone, Copy)]
pub(super) enum Transport {
    Http,
    WebSocket,
}

/// The events as they go over the wire, followed by a bookmark at `end_marker`. `None` for any other encoding than JSON
/// and protobuf.
pub(super) fn of(list: &[u8], content_type: &str, end_marker: Option<u64>, transport: Transport) -> Option<Bytes> {
    let is_json = content_type.starts_with("application/json");
    let events = if is_json { json_events(list, end_marker) } else { protobuf_events(list, end_marker) }?;
    let mut wire = Vec::new();
    for event in events {
        match transport {
            Transport::WebSocket => put_websocket_header(&mut wire, is_json, event.len()),
            Transport::Http if is_json => {}
            Transport::Http => wire.put_u32(event.len().try_into().ok()?),
        }
        wire.extend(event);
    }
    Some(wire.into())
}

/// The header of a whole, unmasked message (RFC 6455, section 5.2).
fn put_websocket_header(wire: &mut Vec<u8>, is_text: bool, length: usize) {
    wire.put_u8(if is_text { 0x81 } else { 0x82 });
    match u16::try_from(length) {
        Ok(short @ ..126) => wire.put_u8(short as u8),
        Ok(medium) => {
            wire.put_u8(126);
            wire.put_u16(medium);
        }
        Err(_) => {
            wire.put_u8(127);
            wire.put_u64(length as u64);
        }
    }
}

fn json_events(list: &[u8], end_marker: Option<u64>) -> Option<Vec<Vec<u8>>> {
    let list: Value = serde_json::from_slice(list).ok()?;
    let items = list.get("items").map(|items| items.items(""))?;
    // The items of a built-in kind's list do not say what they are.
    let kind = items.first().and_then(|item| item["kind"].as_str()).or(list.kind().strip_suffix("List"))?;
    let bookmark = end_marker.map(|version| {
        json!({"metadata": {"resourceVersion": version.to_string(), "annotations": {END_ANNOTATION: "true"}}})
    });
    let events = items.iter().map(|item| ("ADDED", item.clone())).chain(bookmark.map(|it| ("BOOKMARK", it)));
    let encode = |(event_type, mut object): (&str, Value)| {
        (object["kind"], object["apiVersion"]) = (kind.into(), list["apiVersion"].clone());
        format!("{}\n", json!({"type": event_type, "object": object})).into_bytes()
    };
    Some(events.map(encode).collect())
}

fn protobuf_events(list: &[u8], end_marker: Option<u64>) -> Option<Vec<Vec<u8>>> {
    let envelope = Envelope::decode(list.strip_prefix(PROTOBUF_MAGIC)?).ok()?;
    let TypeMeta { api_version, kind } = envelope.type_meta?;
    let type_meta = TypeMeta { api_version, kind: kind.strip_suffix("List")?.to_owned() };
    let bookmark = end_marker.map(|version| {
        let annotations = [(END_ANNOTATION.to_owned(), "true".to_owned())].into();
        Bookmark { metadata: Some(ObjectMeta { resource_version: version.to_string(), annotations }) }.encode_to_vec()
    });
    let items = List::decode(&*envelope.raw).ok()?.items.into_iter();
    let events = items.map(|item| ("ADDED", item)).chain(bookmark.map(|it| ("BOOKMARK", it)));
    let encode = |(event_type, raw): (&str, Vec<u8>)| {
        let envelope = Envelope {
            type_meta: Some(type_meta.clone()),
            raw,
            content_encoding: envelope.content_encoding.clone(),
            content_type: envelope.content_type.clone(),
        };
        let object = RawExtension { raw: [PROTOBUF_MAGIC, &envelope.encode_to_vec()].concat() };
        WatchEvent { event_type: event_type.to_owned(), object: Some(object) }.encode_to_vec()
    };
    Some(events.map(encode).collect())
}

// The few messages of Kubernetes' `generated.proto` files that wrap an object. The object itself stays bytes.

/// Kubernetes calls it `runtime.Unknown`.
#[derive(Message)]
struct Envelope {
    #[prost(message, optional, tag = "1")]
    type_meta: Option<TypeMeta>,
    #[prost(bytes = "vec", tag = "2")]
    raw: Vec<u8>,
    #[prost(string, optional, tag = "3")]
    content_encoding: Option<String>,
    #[prost(string, optional, tag = "4")]
    content_type: Option<String>,
}

#[derive(Clone, Message)]
struct TypeMeta {
    #[prost(string, tag = "1")]
    api_version: String,
    #[prost(string, tag = "2")]
    kind: String,
}

#[derive(Message)]
struct List {
    #[prost(bytes = "vec", repeated, tag = "2")]
    items: Vec<Vec<u8>>,
}

#[derive(Message)]
struct WatchEvent {
    #[prost(string, tag = "1")]
    event_type: String,
    #[prost(message, optional, tag = "2")]
    object: Option<RawExtension>,
}

#[derive(Message)]
struct RawExtension {
    #[prost(bytes = "vec", tag = "1")]
    raw: Vec<u8>,
}

/// An object of any kind, with nothing but its metadata.
#[derive(Message)]
struct Bookmark {
    #[prost(message, optional, tag = "1")]
    metadata: Option<ObjectMeta>,
}

#[derive(Message)]
struct ObjectMeta {
    #[prost(string, tag = "6")]
    resource_version: String,
    #[prost(btree_map = "string, string", tag = "12")]
    annotations: BTreeMap<String, String>,
}
