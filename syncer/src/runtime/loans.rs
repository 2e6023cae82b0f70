//! Reads abridged objects in full, and lends them to the stores for the length of one run.

use std::sync::Arc;

use super::{Runtime, ingest, store::Stores};
use crate::{
    api::Address,
    client::RequestError,
    object::{Object, Raw},
};

/// Holds the objects that one run has borrowed. Never drop it while the runtime's lock is held.
pub(super) struct Loans<'a> {
    runtime: &'a Runtime,
    objects: Vec<(Address, Arc<Object>)>,
}

impl<'a> Loans<'a> {
    pub fn new(runtime: &'a Runtime) -> Self {
        Self {
            runtime,
            objects: Vec::new(),
        }
    }

    pub fn bytes(&self) -> usize {
        self.objects.iter().map(|(_, it)| it.text_len()).sum()
    }

    /// Lends the objects. Call it before each step, since another run may have taken back the same object.
    pub fn lend(&self, stores: &mut Stores) {
        for (address, object) in &self.objects {
            stores.of_address(address).lend(object);
        }
    }

    /// Reads the object in full. Returns false if the server no longer has the stored object. Otherwise the
    /// run continues, and may ask for the object again.
    ///
    /// The read is a list by name, so it needs no permission beyond those of the watch.
    pub async fn borrow(&mut self, address: &Address) -> Result<bool, RequestError> {
        let runtime = self.runtime;
        let Some(watch) = runtime.watch(address.side, address.resource) else {
            return Ok(false);
        };
        let read = |raw: Raw| {
            let dispatcher = runtime.dispatcher();
            let stored = dispatcher.stores.kept(address)?;
            let object = ingest::whole(&dispatcher.planner, watch, raw, Some(stored))?;
            object.is_same_or_newer(stored).then(|| Arc::new(object))
        };
        let stored_version = || {
            let dispatcher = runtime.dispatcher();
            Some(dispatcher.stores.kept(address)?.resource_version)
        };
        let before = stored_version();
        let _turn = runtime.read_permit(address.side).await;
        let client = runtime.clients.of(address.side);
        let Some(object) = client
            .find(address, watch.metadata_only, read)
            .await?
            .flatten()
        else {
            // If the watch has stored a newer version meanwhile, the mismatch does not mean a deletion.
            return Ok(stored_version() != before);
        };
        let mut dispatcher = runtime.dispatcher();
        for (_, outdated) in self.objects.extract_if(.., |(it, _)| it == address) {
            dispatcher.stores.of_address(address).take_back(&outdated);
        }
        self.objects.push((address.clone(), object));
        Ok(true)
    }
}

impl Drop for Loans<'_> {
    fn drop(&mut self) {
        for (address, object) in &self.objects {
            let stores = &mut self.runtime.dispatcher().stores;
            stores.of_address(address).take_back(object);
        }
    }
}
