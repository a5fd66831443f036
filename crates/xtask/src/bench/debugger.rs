//! The frame debugger's answers deep in a game's run, beside apitrace's replay up to a call.

use super::Bench;
use super::Target::Fraction;
use super::gl::words;
use super::replay::capture_with_both;
use super::run::{Run, median};
use anyhow::{Context, ensure};
use serde_json::Value;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::time::Instant;

const FRAME: u64 = 1000;
const QUESTIONS: usize = 15;

struct Viewer {
    server: Child,
    host: String,
    token: String,
}

impl Drop for Viewer {
    fn drop(&mut self) {
        // SAFETY: it takes no pointer. The server removes its files at this signal.
        unsafe { libc::kill(self.server.id() as i32, libc::SIGTERM) };
        let _ = self.server.wait();
    }
}

impl Viewer {
    fn start(command: &[String]) -> anyhow::Result<Self> {
        let mut server = Command::new(&command[0]).args(&command[1..]).stdout(Stdio::piped()).spawn()?;
        let mut line = String::new();
        BufReader::new(server.stdout.as_mut().context("the output is piped")?).read_line(&mut line)?;
        let (host, token) =
            line.split_once("http://").and_then(|(_, url)| url.trim().split_once("/?")).context("no URL")?;
        Ok(Self { host: host.into(), token: token.into(), server })
    }

    /// The answer, and its time in milliseconds.
    fn ask(&self, route: &str, query: &str) -> anyhow::Result<(Value, f64)> {
        let start = Instant::now();
        let mut stream = TcpStream::connect(&self.host)?;
        write!(stream, "GET /api/{route}?{}&{query} HTTP/1.0\r\nHost: {}\r\n\r\n", self.token, self.host)?;
        let mut response = String::new();
        stream.read_to_string(&mut response)?;
        let ms = start.elapsed().as_secs_f64() * 1e3;
        let answer: Value = serde_json::from_str(response.split_once("\r\n\r\n").context("no body")?.1)?;
        ensure!(answer.get("error").is_none(), "{answer}");
        Ok((answer, ms))
    }
}

/// The time that `glretrace -D` takes for the last draw before the frame's end.
fn peer_ms(bench: &Bench) -> anyhow::Result<f64> {
    let trace = bench.path("peer.trace");
    let listing = Run::of(&words(&[
        "apitrace",
        "dump",
        "--color=never",
        "--grep=^gl(DrawElements|XSwapBuffers)$",
        &trace,
    ]))?
    .output;
    let frame = listing.split("glXSwapBuffers").nth(FRAME as usize).context("the trace is too short")?;
    let (draw, _) =
        frame.lines().filter_map(|line| line.split_once(" glDrawElements")).next_back().context("no draw")?;
    Ok(Run::of(&words(&["xvfb-run", "-a", "glretrace", "-D", draw, &trace]))?.wall_ms)
}

pub fn stepping(bench: &mut Bench) -> anyhow::Result<()> {
    capture_with_both(bench, &["/usr/games/neverball"], FRAME + 2)?;
    let peer = peer_ms(bench)?;
    let viewer = Viewer::start(&bench.framelight(&["view", "--no-open", &bench.path("ours.frl")]))?;
    let (overview, _) = viewer.ask("overview", "")?;
    let frame = format!("pid={}&frame={FRAME}", overview["report"]["capture"]["processes"][0]["pid"]);
    let (outline, _) = viewer.ask("outline", &frame)?;
    let steps = outline["steps"].as_array().context("no steps")?;
    let draws: Vec<_> =
        steps.iter().filter(|step| step["kind"] == "draw").map(|step| &step["call"]).collect();
    viewer.ask("state", &format!("call={}", draws.first().context("no draws")?))?;

    let mut step_ms = Vec::new();
    let mut pixel_ms = Vec::new();
    for question in 1..=QUESTIONS {
        // This goes forward and back by turns, all over the frame.
        let place = if question % 2 == 0 { question / 2 } else { QUESTIONS - question / 2 };
        step_ms
            .push(viewer.ask("state", &format!("call={}", draws[place * (draws.len() - 1) / QUESTIONS]))?.1);
        pixel_ms.push(viewer.ask("pixel", &format!("{frame}&x={}&y={}", 40 * question, 30 * place))?.1);
    }
    let mean_step_ms = step_ms.iter().sum::<f64>() / QUESTIONS as f64;
    bench.report(
        "Stepping to a draw in frame 1,000 of neverball",
        "ms",
        mean_step_ms,
        Fraction { peer, divisor: 20.0 },
    );
    bench.report("A pixel's history there", "ms", median(pixel_ms), Fraction { peer, divisor: 5.0 });
    Ok(())
}
