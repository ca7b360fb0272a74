//! Finds what is left of a secret that was cut short, at either end.

use std::ops::Range;

use aho_corasick::{AhoCorasick, BuildError};

use super::pieces::{Certainty, is_random, words};

/// This many random characters in a row are no coincidence.
const SHORTEST_RANDOM: usize = 12;
/// Any other part may be one, as `svc.cluster.local` is, so only logs and messages lose it.
const SHORTEST_OTHER: usize = 16;
/// Each piece is indexed as blocks of this length, so every part that is long enough holds a whole block.
const BLOCK: usize = SHORTEST_RANDOM / 2;

pub(super) struct Parts {
    pieces: Vec<(Vec<u8>, Certainty)>,
    matcher: AhoCorasick,
    /// For each of the matcher's patterns, its piece and its offset in that.
    blocks: Vec<(usize, usize)>,
    /// The names in the cluster, of which no part is secret.
    public: String,
}

impl Parts {
    pub fn new(pieces: &[(&[u8], Certainty)], public: &str) -> Result<Self, BuildError> {
        // The secrets in a document are pieces of their own, and the rest of it is keys, times and settings.
        let is_document = |piece: &[u8]| piece.windows(2).any(|pair| matches!(pair, b"\":" | b": " | [b'\n', _]));
        let long = pieces.iter().filter(|(piece, _)| piece.len() > SHORTEST_RANDOM && !is_document(piece));
        let pieces = Vec::from_iter(long.map(|(piece, certainty)| (piece.to_vec(), *certainty)));
        let blocks_of = |index: usize| (0..pieces[index].0.len() / BLOCK).map(move |block| (index, block * BLOCK));
        let blocks = Vec::from_iter((0..pieces.len()).flat_map(blocks_of));
        let matcher = AhoCorasick::new(blocks.iter().map(|&(index, at)| &pieces[index].0[at..at + BLOCK]))?;
        Ok(Self { pieces, matcher, blocks, public: public.to_owned() })
    }

    /// The places at which `text` has a recognisable part of a piece.
    pub fn find(&self, text: &[u8], least: Certainty) -> impl Iterator<Item = Range<usize>> {
        self.matcher.find_overlapping_iter(text).filter_map(move |found| {
            let (index, at) = self.blocks[found.pattern()];
            let ((piece, certainty), start) = (&self.pieces[index], found.start());
            let is_same = |(one, other): &(&u8, &u8)| one == other;
            let before =
                text[..start].iter().rev().zip(piece[..at].iter().rev()).take(BLOCK).take_while(is_same).count();
            // Otherwise the block before this one has found the same part.
            (before < BLOCK && *certainty >= least).then_some(())?;
            let place = start - before..start + text[start..].iter().zip(&piece[at..]).take_while(is_same).count();
            let part = String::from_utf8_lossy(&text[place.clone()]);
            let is_secret = |part: &str| !self.public.contains(part);
            let is_recognisable = words(&part)
                .any(|word| word.len() >= SHORTEST_RANDOM && is_random(word) && is_secret(word))
                || (least == Certainty::Possible && place.len() >= SHORTEST_OTHER && is_secret(&part));
            is_recognisable.then_some(place)
        })
    }
}
