//! Sharing between worlds, of which the explorer makes a great many that differ little.

use std::cell::OnceCell;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::ops::Deref;
use std::rc::Rc;

/// A value that is copied only when it is changed, and hashed once between changes.
#[derive(Clone, Default)]
pub(crate) struct Hashed<T>(Rc<(T, OnceCell<u64>)>);

impl<T: Clone + Hash> Hashed<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(Rc::new((value, OnceCell::new())))
    }

    pub(crate) fn edit(&mut self) -> &mut T {
        let (value, hash) = Rc::make_mut(&mut self.0);
        hash.take();
        value
    }

    pub(crate) fn fingerprint(&self) -> u64 {
        *self.0.1.get_or_init(|| fingerprint(&self.0.0))
    }
}

impl<T> Deref for Hashed<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0.0
    }
}

/// A hash that is the same in every run.
pub(crate) fn fingerprint(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
}
