//! What was asked and what really happened, as seen from outside the saga and the inboxes.

use std::collections::BTreeMap;

use amends_core::id::CallKey;
use amends_core::message::Request;
use bytes::Bytes;

use super::Deed;

/// An account for each command that was sent, in the order of steps and items.
#[derive(Clone, Default, Hash)]
pub(crate) struct Ledger(BTreeMap<CallKey, Account>);

/// One command and its undo.
#[derive(Clone, Default, Hash)]
pub(crate) struct Account {
    /// The command, as it was first sent.
    pub(crate) command: Bytes,
    pub(crate) undo_sent: bool,
    /// How often it took effect.
    pub(crate) applied: u8,
    /// How often its undo did.
    pub(crate) undone: u8,
    pub(crate) rejected: bool,
}

impl Account {
    pub(crate) fn is_in_effect(&self) -> bool {
        self.applied > self.undone
    }
}

impl Ledger {
    pub(crate) fn accounts(&self) -> impl Iterator<Item = (CallKey, &Account)> {
        self.0.iter().map(|(key, account)| (*key, account))
    }

    /// The account of `key`, be that a command or its undo.
    pub(crate) fn account(&self, key: CallKey) -> Option<&Account> {
        self.0.get(&command_of(key))
    }

    pub(super) fn note_request(&mut self, request: &Request) {
        let open = || Account { command: request.body.clone(), ..Account::default() };
        let key = request.call.key;
        self.0.entry(command_of(key)).or_insert_with(open).undo_sent |= key.undo;
    }

    pub(super) fn note_deed(&mut self, key: CallKey, deed: Deed) {
        let account = self.0.entry(command_of(key)).or_default();
        match deed {
            Deed::Applied => account.applied += 1,
            Deed::Undone => account.undone += 1,
            Deed::Rejected => account.rejected = true,
        }
    }
}

pub(super) fn command_of(key: CallKey) -> CallKey {
    CallKey { undo: false, ..key }
}
