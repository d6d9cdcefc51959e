//! Reads Emberstack Reflector's annotations in a cluster, for `bumper migrate reflector`. It writes nothing.

pub mod model;

use model::inventory::Inventory;

use crate::{
    base::object::SourceKind,
    k8s::{ApiClient, Error, Query},
};

/// Lists the namespaces, and all objects of these kinds. Objects without Reflector's annotations matter too, because
/// one may have the name that a copy would get.
pub async fn take_inventory(client: &ApiClient, kinds: &[SourceKind]) -> Result<Inventory, Error> {
    let mut inventory = Inventory::default();
    client.list(&Query::namespaces(), |namespace| inventory.add_namespace(&namespace)).await?;
    for &kind in kinds {
        client.list(&Query::sources(kind, None), |object| inventory.add(kind, &object)).await?;
    }
    Ok(inventory)
}
