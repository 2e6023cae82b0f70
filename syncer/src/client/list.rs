//! Splits a list into its items as its bytes arrive, so that a whole page is never in memory.

/// Finds where each item of one `{"metadata": ..., "items": [...]}` ends. The keys may come in any order.
#[derive(Default)]
pub(crate) struct ListSplitter {
    envelope: Vec<u8>,
    item: Vec<u8>,
    item_is_whole: bool,
    depth: usize,
    in_items: bool,
    in_string: bool,
    escaped: bool,
}

impl ListSplitter {
    /// Consumes `input` up to the end of the next item, and returns the item, or `None` if `input` runs out.
    pub fn next_item(&mut self, input: &mut &[u8]) -> Option<&[u8]> {
        if std::mem::take(&mut self.item_is_whole) {
            self.item.clear();
        }
        while let Some((&byte, rest)) = input.split_first() {
            *input = rest;
            let was_in_item = self.is_in_item();
            self.advance(byte);
            if was_in_item || self.is_in_item() {
                self.item.push(byte);
            } else if !(self.in_items && byte == b',') {
                self.envelope.push(byte);
            }
            if was_in_item && !self.is_in_item() {
                self.item_is_whole = true;
                return Some(&self.item);
            }
        }
        None
    }

    /// Returns the list without its items. The text is valid JSON only if the whole list has arrived.
    pub fn envelope(&self) -> &[u8] {
        &self.envelope
    }

    fn is_in_item(&self) -> bool {
        self.in_items && self.depth > 2
    }

    fn advance(&mut self, byte: u8) {
        match byte {
            _ if self.escaped => self.escaped = false,
            b'\\' if self.in_string => self.escaped = true,
            b'"' => self.in_string = !self.in_string,
            _ if self.in_string => {}
            b'{' | b'[' => {
                // A list has no other array at its top level.
                self.in_items |= self.depth == 1 && byte == b'[';
                self.depth += 1;
            }
            b'}' | b']' => {
                self.depth = self.depth.saturating_sub(1);
                self.in_items &= self.depth > 1;
            }
            _ => {}
        }
    }
}

/// Returns the items and the envelope of a list that arrives in chunks of this size.
#[cfg(any(test, fuzzing))]
pub(crate) fn split(list: &[u8], chunk_size: usize) -> (Vec<Vec<u8>>, Vec<u8>) {
    let (mut splitter, mut items) = (ListSplitter::default(), Vec::new());
    for mut chunk in list.chunks(chunk_size) {
        while let Some(item) = splitter.next_item(&mut chunk) {
            items.push(item.to_vec());
        }
    }
    (items, splitter.envelope)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn items_come_out_whole_wherever_the_chunks_end() {
        let items = json!([{"a": "}]\"{[\\", "b": [[], {"items": [1]}]}, {}, {"c": "\\\"é,"}]);
        let metadata = json!({"continue": "[\"", "resourceVersion": "7"});
        for list in [
            format!(r#"{{"metadata":{metadata},"items":{items}}}"#),
            format!("{:#}\n", json!({"items": items, "metadata": metadata})),
        ] {
            for chunk_size in 1..list.len() {
                let (found, envelope) = split(list.as_bytes(), chunk_size);
                let parse = |bytes: &Vec<u8>| serde_json::from_slice::<Value>(bytes).unwrap();
                assert_eq!(Value::from_iter(found.iter().map(parse)), items);
                assert_eq!(parse(&envelope), json!({"metadata": metadata, "items": []}));
            }
        }
    }

    #[test]
    fn a_list_that_is_cut_short_has_no_envelope() {
        let list = br#"{"metadata":{},"items":[{"a":1},{"b":2}]}"#;
        for length in 0..list.len() {
            let (_, envelope) = split(&list[..length], 7);
            assert!(
                serde_json::from_slice::<Value>(&envelope).is_err(),
                "{length}"
            );
        }
    }
}
