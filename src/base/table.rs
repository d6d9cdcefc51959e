//! A list whose positions have a type of their own, so that a position in one list cannot be used in another.

use std::{
    marker::PhantomData,
    ops::{Deref, Index, IndexMut},
};

/// A position in a [`Table`]. Declare one with [`table_id`].
pub trait TableId: Copy {
    fn at(position: usize) -> Self;
    fn position(self) -> usize;
}

/// Declares a [`TableId`], whose default is the first position.
macro_rules! table_id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(usize);

        #[cfg(test)]
        impl $name {
            pub const FIRST: Self = Self(0);
        }

        impl $crate::base::table::TableId for $name {
            fn at(position: usize) -> Self {
                Self(position)
            }

            fn position(self) -> usize {
                self.0
            }
        }
    };
}
pub(crate) use table_id;

#[derive(Clone, Debug, PartialEq)]
pub struct Table<Id, T>(Vec<T>, PhantomData<Id>);

impl<Id: TableId, T> Table<Id, T> {
    pub fn with_ids(&self) -> impl Iterator<Item = (Id, &T)> + Clone {
        self.0.iter().enumerate().map(|(position, item)| (Id::at(position), item))
    }

    /// The ids of the items that pass a test.
    pub fn ids_where(&self, test: impl Fn(&T) -> bool) -> impl Iterator<Item = Id> {
        self.with_ids().filter(move |(_, item)| test(item)).map(|(id, _)| id)
    }

    /// Makes a table with the same ids.
    pub fn map<U>(&self, convert: impl FnMut(&T) -> U) -> Table<Id, U> {
        self.0.iter().map(convert).collect()
    }
}

impl<Id, T> FromIterator<T> for Table<Id, T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self(items.into_iter().collect(), PhantomData)
    }
}

impl<'a, Id, T> IntoIterator for &'a Table<Id, T> {
    type Item = &'a T;
    type IntoIter = std::slice::Iter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.iter()
    }
}

impl<Id, T> Deref for Table<Id, T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<Id: TableId, T> Index<Id> for Table<Id, T> {
    type Output = T;

    fn index(&self, id: Id) -> &T {
        &self.0[id.position()]
    }
}

impl<Id: TableId, T> IndexMut<Id> for Table<Id, T> {
    fn index_mut(&mut self, id: Id) -> &mut T {
        &mut self.0[id.position()]
    }
}
