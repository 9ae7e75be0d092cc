//! A cache of what is rendered for each client, as all of a client's records repeat that.

use std::sync::Arc;

use crate::model::{Client, HashMap};

const MOST_CLIENTS: usize = 4096;

/// The key is the client's address in memory. Each entry keeps its client alive, so that the address is not reused.
pub(crate) struct ByClient<T>(HashMap<usize, (Arc<Client>, T)>);

impl<T> Default for ByClient<T> {
    fn default() -> ByClient<T> {
        ByClient(HashMap::default())
    }
}

impl<T> ByClient<T> {
    pub(crate) fn get(&mut self, client: &Arc<Client>, render: impl FnOnce(&Client) -> T) -> &T {
        if self.0.len() == MOST_CLIENTS {
            self.0.clear();
        }
        &self.0.entry(Arc::as_ptr(client).addr()).or_insert_with(|| (client.clone(), render(client))).1
    }
}
