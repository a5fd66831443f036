//! The viewer: a server on loopback, and the page in `web/` that draws what it answers.
//!
//! Invariant: there is no analysis here. `routes` only passes on what `framelight_analysis` says, and
//! `live_routes` what `framelight_gpu_monitor` reads.

pub mod answers;
mod follower;
mod live_routes;
mod page;
mod peer;
mod replays;
mod routes;
mod server;
mod session;

pub use follower::Host;
pub use page::standalone_page;
pub use replays::{MeshQuery, PixelQuery, Preview, Replayer, StateQuery};
pub use server::Server;
