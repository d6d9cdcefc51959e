//! A bounded queue for each namespace, within a bounded total.

use std::collections::{BTreeMap, VecDeque};

use crate::base::object::Name;

const PER_NAMESPACE: usize = 1024;
const TOTAL: usize = 2048;

pub struct Queue<T> {
    /// Each namespace's items, oldest first. No namespace is empty.
    by_namespace: BTreeMap<Name, VecDeque<T>>,
    len: usize,
}

impl<T> Default for Queue<T> {
    fn default() -> Self {
        Self { by_namespace: BTreeMap::new(), len: 0 }
    }
}

impl<T> Queue<T> {
    /// Adds an item. Past a limit, it removes and returns the oldest item of the fullest namespace.
    pub fn push(&mut self, namespace: &Name, item: T) -> Option<T> {
        let items = self.by_namespace.entry(namespace.clone()).or_default();
        items.push_back(item);
        self.len += 1;
        if items.len() > PER_NAMESPACE {
            return self.pop(namespace);
        }
        if self.len <= TOTAL {
            return None;
        }
        let (fullest, _) = self.by_namespace.iter().max_by_key(|(_, items)| items.len())?;
        self.pop(&fullest.clone())
    }

    pub fn pop(&mut self, namespace: &Name) -> Option<T> {
        let items = self.by_namespace.get_mut(namespace)?;
        let item = items.pop_front()?;
        self.len -= 1;
        if items.is_empty() {
            self.by_namespace.remove(namespace);
        } else if items.len() < items.capacity() / 4 {
            // Otherwise each namespace that was once full would keep that much memory.
            items.shrink_to_fit();
        }
        Some(item)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fullest_namespace_loses_first_and_keeps_its_newest() {
        let mut queue = Queue::default();
        let mut fill = |namespace: &str, count| (0..count).filter_map(|n| queue.push(&namespace.into(), n)).count();
        assert_eq!(fill("early", 3), 0);
        assert_eq!(fill("a", 5000), 5000 - PER_NAMESPACE);
        fill("b", 5000);
        fill("c", 5000);
        assert_eq!(fill("late", 3), 3);

        let mut drain = |namespace: &str| std::iter::from_fn(|| queue.pop(&namespace.into())).collect::<Vec<_>>();
        assert_eq!([drain("early"), drain("late")], [[0, 1, 2]; 2]);
        let large = ["a", "b", "c"].map(drain);
        assert_eq!(large.iter().map(Vec::len).sum::<usize>(), TOTAL - 6);
        assert!(large.iter().all(|items| items.len() >= TOTAL / 3 - 3 && items.last() == Some(&4999)));
    }
}
