//! Copying ConfigMaps and Secrets, between namespaces and between clusters.

mod contents;
mod costs;
mod from_reflector;
mod life_cycle;
mod mirrors;
mod propagations;
mod remote_faults;
mod remote_k3k;
mod remote_liqo;
mod remote_secrets;
mod replacements;
mod shared_secrets;
