//! What any kernel driver tells through files: each process's use of a GPU in fdinfo, and sensors in sysfs.

pub mod clients;
pub mod fdinfo;
pub(crate) mod files;
pub mod gpu_metrics;
pub mod sysfs;
