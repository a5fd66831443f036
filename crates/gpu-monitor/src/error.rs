//! Why counters cannot be had. Each message names the cause and the remedy.

use std::io;
use std::path::PathBuf;

const NO_GPU: &str = "no GPU was found: there is none in /sys/class/drm, and NVIDIA's driver is not there; \
                      in a container, pass /dev/dri in";
const HOW_TO_INSTALL: &str =
    "run `framelight counters install`, or set FRAMELIGHT_METRICS to Mesa's src/intel/perf";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    // Choosing a GPU, a set and counters.
    #[error("{NO_GPU}")]
    NoGpu,
    #[error("there is no GPU {device}; choose among {}", .cards.join(", "))]
    UnknownGpu { device: String, cards: Vec<String> },
    #[error("{device} has no set {set}, since only Intel's GPUs have sets; leave it out for the sensors")]
    GpuHasNoSets { device: String, set: String },
    #[error("this GPU has no set {set}; {suggestion}")]
    UnknownSet { set: String, suggestion: String },
    #[error("{set} of {device} has no counter {counter}; {suggestion}")]
    UnknownCounter { device: String, set: String, counter: String, suggestion: String },

    // NVIDIA's counters.
    #[error("for NVIDIA's counters, give the device as CUDA's number for it")]
    NotACudaDevice,
    #[error("{reason}")]
    Cupti { reason: String },

    // Intel's OA unit.
    #[error(
        "{node}: {cause}; run `sudo usermod -aG render $USER` and log in again, or in a container pass /dev/dri in"
    )]
    OpenNode { node: PathBuf, cause: io::Error },
    #[error(
        "cannot reach the GPU through process {pid}: {cause}; that needs the right to trace it, such as CAP_SYS_PTRACE"
    )]
    OpenNodeOfProcess { pid: u32, cause: io::Error },
    #[error("{card} has no OA unit that {driver} offers: {cause}; xe needs Linux 6.11")]
    NoOaUnit { card: String, driver: String, cause: io::Error },
    #[error("the kernel refused the OA counters: {cause}; {remedy}")]
    OaRefused { cause: io::Error, remedy: String },
    #[error("the OA stream failed: {cause}; the kernel's log may say why")]
    OaStream { cause: io::Error },

    // Intel's definitions of the metrics.
    #[error("Mesa has no metrics for {device}; leave the set out for its sensors")]
    UnknownChip { device: String },
    #[error("Intel's definitions of the metrics cannot be read from {path}: {cause}; {HOW_TO_INSTALL}")]
    ReadDefinitions { path: PathBuf, cause: io::Error },
    #[error("{path}: {problem}; {HOW_TO_INSTALL}")]
    MalformedDefinitions { path: PathBuf, problem: String },
    #[error("{path} is cut short, or is none of Intel's files")]
    IncompleteDefinitions { path: PathBuf },
    #[error(
        "Intel's definitions have no set {set} for {device}; install those of a later Mesa with `framelight counters install`"
    )]
    UndefinedSet { device: String, set: String },

    // Recordings of Intel's OA unit.
    #[error("{cause}")]
    ReadRecording { cause: io::Error },
    #[error("this OA recording {0}; record it again")]
    MalformedRecording(RecordingFault),

    // Reading in the background, and serving.
    #[error("the counters' reader crashed")]
    ReaderCrashed,
    /// A stream that clients share has failed, and each of them gets that error's message.
    #[error("{reason}")]
    SharedStreamFailed { reason: String },
    #[error("the server has {limit} streams open; stop one")]
    TooManyStreams { limit: usize },

    // Asking a server.
    #[error(
        "the server needs its token; give the whole URL that `framelight serve` printed, or set FRAMELIGHT_TOKEN"
    )]
    NoToken,
    #[error("the server at {address} does not answer: {cause}; check that `framelight serve` runs there")]
    ServerUnreachable { address: String, cause: minreq::Error },
    #[error("{address} is no `framelight serve`: {cause}")]
    NotAServer { address: String, cause: serde_json::Error },
    #[error("{address}: {reason}")]
    ServerRefused { address: String, reason: String },
    #[error("{address}: {NO_GPU}")]
    ServerHasNoGpu { address: String },
    #[error("a server counts the whole GPU; filter by context on the machine itself")]
    ContextOnServer,
}

/// Each message completes the sentence "this OA recording …".
#[derive(Debug, thiserror::Error)]
pub enum RecordingFault {
    #[error("has reports of format {0}, which framelight does not know")]
    UnknownFormat(u32),
    #[error("has no frequency for its timestamps")]
    NoFrequency,
    #[error("does not name its device")]
    NoDevice,
    #[error("has a malformed topology")]
    MalformedTopology,
    #[error("ends before it has described its device")]
    EndsEarly,
}
