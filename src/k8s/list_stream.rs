//! Splits a list response into its objects while it is still arriving.
//!
//! A page of 500 ConfigMaps can be as large as 500 MB. Splitting it keeps only one object in memory at a time.

/// Splits `{"kind": …, "items": [{…}, {…}]}` into the single items and the envelope, which is the same JSON with an
/// empty `items`.
#[derive(Default)]
pub struct Splitter {
    envelope: Vec<u8>,
    item: Vec<u8>,
    depth: usize,
    in_items: bool,
    in_string: bool,
    escaped: bool,
}

impl Splitter {
    /// Consumes the next chunk of the response, and calls `each` with every item that it completes.
    pub fn push(&mut self, mut chunk: &[u8], mut each: impl FnMut(&[u8])) {
        while let Some(&byte) = chunk.first() {
            let (was_in_items, was_in_item) = (self.in_items, self.in_item());
            // Most bytes are inside strings. They cannot change the nesting, so they are copied in one run, up to
            // the next quote or backslash.
            let run_length = if self.in_string && !self.escaped {
                chunk.iter().position(|byte| matches!(byte, b'"' | b'\\')).unwrap_or(chunk.len())
            } else {
                0
            };
            if run_length == 0 {
                self.step(byte);
            }
            let (taken, rest) = chunk.split_at(run_length.max(1));
            chunk = rest;

            if was_in_item || self.in_item() {
                self.item.extend_from_slice(taken);
                if !self.in_item() {
                    each(&self.item);
                    self.item.clear();
                }
            } else if !(was_in_items && self.in_items) {
                self.envelope.extend_from_slice(taken);
            }
        }
    }

    pub fn into_envelope(self) -> Vec<u8> {
        self.envelope
    }

    fn in_item(&self) -> bool {
        self.in_items && self.depth > 2
    }

    /// Advances the parser's state by one byte.
    fn step(&mut self, byte: u8) {
        match byte {
            _ if self.escaped => self.escaped = false,
            b'\\' => self.escaped = self.in_string,
            b'"' => self.in_string = !self.in_string,
            b'{' | b'[' => {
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

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn items_come_out_whole_wherever_the_chunks_end() {
        let items = json!([{"a": "}]\"\\", "b": [[], {"items": [1]}]}, {}, {"é": "\\\"{["}]);
        let list = json!({"apiVersion": "[", "items": items, "metadata": {"continue": "x", "odd": [1]}});
        for text in [list.to_string(), serde_json::to_string_pretty(&list).unwrap()] {
            for size in 1..=text.len() {
                let (mut splitter, mut found) = (Splitter::default(), Vec::<Value>::new());
                for chunk in text.as_bytes().chunks(size) {
                    splitter.push(chunk, |item| found.push(serde_json::from_slice(item).unwrap()));
                }
                let envelope: Value = serde_json::from_slice(&splitter.into_envelope()).unwrap();
                assert_eq!(Value::from(found), items);
                assert_eq!((&envelope["items"], &envelope["metadata"]), (&json!([]), &list["metadata"]));
            }
        }
    }
}
