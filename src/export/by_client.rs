//! Keeps what is rendered of a client, as all of its records repeat that.

use std::sync::Arc;

use crate::model::{Client, HashMap};

const MOST_CLIENTS: usize = 4096;

/// By the address of the client, which the entry keeps alive.
pub(super) struct ByClient<T>(HashMap<usize, (Arc<Client>, T)>);

impl<T> Default for ByClient<T> {
    fn default() -> ByClient<T> {
        ByClient(HashMap::default())
    }
}

impl<T> ByClient<T> {
    pub(super) fn get(&mut self, client: &Arc<Client>, render: impl FnOnce(&Client) -> T) -> &T {
        if self.0.len() == MOST_CLIENTS {
            self.0.clear();
        }
        &self.0.entry(Arc::as_ptr(client).addr()).or_insert_with(|| (client.clone(), render(client))).1
    }
}
