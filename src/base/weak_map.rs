//! A map that shares each value among its users, and lets it go when the last of them drops it.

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
    /// Returns the value for this key if anyone still holds it. Otherwise it calls `make` for a new one.
    pub fn get(&self, key: &K, make: impl FnOnce() -> V) -> Arc<V> {
        let mut values = self.0.lock();
        if let Some(value) = values.get(key).and_then(Weak::upgrade) {
            return value;
        }
        // Dead entries are cleared out only now and then, so that adding many keys does not cost quadratic time.
        if values.len().is_power_of_two() || values.len().is_multiple_of(256) {
            values.retain(|_, value| value.strong_count() > 0);
        }
        let value = Arc::new(make());
        values.insert(key.clone(), Arc::downgrade(&value));
        value
    }
}
