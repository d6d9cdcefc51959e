//! Values that are shared for as long as anyone uses them, and no longer.

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;

pub struct WeakMap<K, V>(Mutex<BTreeMap<K, Weak<V>>>);

impl<K, V> Default for WeakMap<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Ord + Clone, V> WeakMap<K, V> {
    /// The value that others hold for this key, or else a new one.
    pub fn get(&self, key: &K, make: impl FnOnce() -> V) -> Arc<V> {
        let mut values = self.0.lock();
        values.get(key).and_then(Weak::upgrade).unwrap_or_else(|| {
            values.retain(|_, value| value.strong_count() > 0);
            let value = Arc::new(make());
            values.insert(key.clone(), Arc::downgrade(&value));
            value
        })
    }
}
