//! The few messages of Perfetto's trace format that are used, with its field numbers.

use prost::Message;

#[derive(Message)]
pub struct Trace {
    #[prost(message, optional, tag = "1")]
    pub packet: Option<Packet>,
}

#[derive(Message)]
pub struct Packet {
    #[prost(uint64, optional, tag = "8")]
    pub timestamp: Option<u64>,
    #[prost(uint32, tag = "10")]
    pub sequence: u32,
    #[prost(message, optional, tag = "11")]
    pub event: Option<Event>,
    #[prost(message, optional, tag = "60")]
    pub track: Option<Track>,
}

#[derive(Message)]
pub struct Track {
    #[prost(uint64, tag = "1")]
    pub uuid: u64,
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(message, optional, tag = "3")]
    pub process: Option<Process>,
    #[prost(message, optional, tag = "4")]
    pub thread: Option<Thread>,
    #[prost(uint64, tag = "5")]
    pub parent: u64,
    #[prost(message, optional, tag = "8")]
    pub counter: Option<Counter>,
}

#[derive(Message)]
pub struct Counter {
    #[prost(string, tag = "6")]
    pub unit: String,
}

#[derive(Message)]
pub struct Process {
    #[prost(uint32, tag = "1")]
    pub pid: u32,
    #[prost(string, tag = "6")]
    pub name: String,
}

#[derive(Message)]
pub struct Thread {
    #[prost(uint32, tag = "1")]
    pub pid: u32,
    #[prost(uint32, tag = "2")]
    pub tid: u32,
    #[prost(string, tag = "5")]
    pub name: String,
}

pub const BEGIN: u32 = 1;
pub const END: u32 = 2;
pub const INSTANT: u32 = 3;
pub const COUNTER: u32 = 4;

#[derive(Message)]
pub struct Event {
    #[prost(message, repeated, tag = "4")]
    pub annotations: Vec<Annotation>,
    #[prost(uint32, tag = "9")]
    pub kind: u32,
    #[prost(uint64, tag = "11")]
    pub track: u64,
    #[prost(string, tag = "22")]
    pub category: String,
    #[prost(string, optional, tag = "23")]
    pub name: Option<String>,
    #[prost(double, optional, tag = "44")]
    pub value: Option<f64>,
    #[prost(fixed64, optional, tag = "47")]
    pub flow_out: Option<u64>,
    #[prost(fixed64, optional, tag = "48")]
    pub flow_in: Option<u64>,
}

#[derive(Message)]
pub struct Annotation {
    #[prost(int64, optional, tag = "4")]
    pub integer: Option<i64>,
    #[prost(double, optional, tag = "5")]
    pub real: Option<f64>,
    #[prost(string, optional, tag = "6")]
    pub text: Option<String>,
    #[prost(string, tag = "10")]
    pub name: String,
}
