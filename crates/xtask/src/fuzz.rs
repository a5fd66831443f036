//! Makes seeds for the fuzz targets from the workloads, and runs the targets. The corpora stay in
//! target/fuzz.
//!
//! A mutation of compressed bytes nearly always just fails to decompress. So each compressed seed also gets a
//! *bare* copy, in which a changed byte is a changed value.

use crate::shell;
use std::fs;
use std::path::Path;
use std::process::Command;

const ZSTD_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];
const TARGETS: [&str; 9] =
    ["apitrace", "cairo_script", "chains", "frl", "gsttrace", "oa", "u_trace", "vulkan_calls", "wire"];
const LONGEST_SEED: usize = 32 << 10;
/// The sizes of a capture's header and of each of its records' headers.
const FILE_HEADER: usize = 16;
const RECORD_HEADER: usize = 24;

/// A script that runs in the folder of the corpora. FRAMELIGHT_SAMPLES adds other tools' own files.
const SEEDS: &str = r#"
    record() { name=$1; shift; framelight record -qo "frl/$name" "$@" >/dev/null 2>&1 || true; }
    record gl --replayable -- ranges_gl 2; record vk -- ranges_vk 2; record cairo --replayable -- cairostorm 8
    record misuse --check --sample -- misuse 1; record gst -- gst-launch-1.0 videotestsrc num-buffers=3 ! queue ! fakesink
    calls() { name=$1; shift; xvfb-run -a framelight record -q --replayable --gpu off --waits off -o "vulkan_calls/$name" "$@" >/dev/null 2>&1 || true; }
    calls ranges -- ranges_vk 1; calls cube -- vkcube --c 2; calls gears -- timeout 0.5 vkd3d-triangle
    calls zink --only-vulkan -- env LIBGL_ALWAYS_SOFTWARE=1 GALLIUM_DRIVER=zink ranges_gl 1
    framelight profile -o frl/profile -- ranges_gl 2 >/dev/null 2>&1
    framelight export frl/gl --to apitrace -o apitrace/gl; framelight export frl/vk --to u-trace -o u_trace/vk
    framelight export frl/cairo --to cairo-script -o cairo_script/storm
    cc -o interpreter "$PROGRAMS/cairo_interpreter.c" -I/usr/include/cairo -lcairo -lcairo-script-interpreter
    ./interpreter bind cairo_script/storm cairo_script/binary
    for chip in tglgt2 tglgt2-xe bmg; do oa_recording "oa/$chip" "$chip" Plain 6 1000 2 4 >/dev/null; done
    sed -n '/"Plain"/,/<.set>/s/^ *//p' "$FRAMELIGHT_METRICS/oa-bmg.xml" >oa/set
    framelight export oa/bmg --to frl -o frl/oa
    echo 'chain a { filterset log { filename "x" } filterset screenshot C-A-S-S inactive { video "yes" } }' >chains/chain
    echo '"a *" = -(d("calls:*") + 2) / a("seconds") { precision 1 label "x" substitute 0 "none" }' >chains/statistic
    if [ -n "$FRAMELIGHT_SAMPLES" ]; then
        cp "$FRAMELIGHT_SAMPLES"/apitrace/*.trace apitrace; cp "$FRAMELIGHT_SAMPLES"/bugle/filters "$FRAMELIGHT_SAMPLES"/bugle/statistics chains
        cp "$FRAMELIGHT_SAMPLES"/u-trace/*.log u_trace; xz -dc "$FRAMELIGHT_SAMPLES"/gst-instruments/burn-1.gsttrace.xz >gsttrace/burn
    fi
"#;

fn varint(mut number: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
    bytes
}

/// A record's payload with each zstd frame rewritten so that it stores its content uncompressed.
fn unpacked(mut payload: &[u8]) -> Option<Vec<u8>> {
    let mut out = Vec::new();
    while let Some(start) = payload.windows(4).position(|bytes| bytes == ZSTD_MAGIC) {
        let size = zstd::zstd_safe::find_frame_compressed_size(&payload[start..]).ok()?;
        let raw =
            zstd::decode_all(&payload[start..start + size]).ok().filter(|raw| raw.len() < LONGEST_SEED)?;
        // A window of 128 KiB, and one last block that is not compressed.
        let frame = [&ZSTD_MAGIC[..], &[0, 7 << 3], &(raw.len() << 3 | 1).to_le_bytes()[..3], &raw].concat();
        // The frame's size comes just before it, and has changed.
        out.extend(payload[..start].strip_suffix(&varint(size)[..])?);
        out.extend(varint(frame.len()));
        out.extend(frame);
        payload = &payload[start + size..];
    }
    Some([&out, payload].concat())
}

/// A capture uncompressed, and without the second copy of each table. The target corrects the checksums.
fn bare_capture(file: &[u8]) -> Option<Vec<u8>> {
    let (file_header, mut rest) = file.split_at_checked(FILE_HEADER)?;
    let mut out = file_header.to_vec();
    let mut previous: &[u8] = &[];
    while let Some(header) = rest.split_off(..RECORD_HEADER) {
        let length = u32::from_le_bytes(header[8..12].try_into().ok()?);
        let payload = rest.split_off(..length as usize)?;
        if payload == previous {
            continue;
        }
        previous = payload;
        let payload = unpacked(payload).unwrap_or(payload.into());
        out.extend(&header[..8]);
        out.extend((payload.len() as u32).to_le_bytes());
        out.extend(&header[12..]);
        out.extend(payload);
    }
    Some(out)
}

/// Writes a bare copy beside each seed in the folder that `make_bare` can read.
fn add_bare_copies(folder: &Path, make_bare: fn(&[u8]) -> Option<Vec<u8>>) -> anyhow::Result<()> {
    let seeds: Vec<_> = fs::read_dir(folder)?.flatten().map(|entry| entry.path()).collect();
    for seed in seeds {
        if let Some(bare) = make_bare(&fs::read(&seed)?) {
            fs::write(seed.with_extension("bare"), bare)?;
        }
    }
    Ok(())
}

/// The first chunk of an apitrace file, decompressed.
fn bare_trace(file: &[u8]) -> Option<Vec<u8>> {
    let (size, rest) = file.strip_prefix(b"at")?.split_first_chunk()?;
    snap::raw::Decoder::new().decompress_vec(rest.get(..u32::from_le_bytes(*size) as usize)?).ok()
}

fn make_seeds(corpora: &Path) -> anyhow::Result<()> {
    shell::run(
        Command::new(env!("CARGO"))
            .args(["build", "--locked", "--package", "framelight"])
            .current_dir(shell::root()),
    )?;
    for target in TARGETS {
        fs::create_dir_all(corpora.join(target))?;
    }
    let path = shell::path_with([shell::target_folder().join("debug"), shell::build_workloads()?])?;
    shell::run(
        Command::new("sh")
            .args(["-ec", SEEDS])
            .env("PATH", path)
            .env("PROGRAMS", shell::root().join("crates/framelight/tests/programs"))
            .env("FRAMELIGHT_METRICS", shell::root().join("workloads/metrics"))
            .current_dir(corpora),
    )?;
    add_bare_copies(&corpora.join("frl"), bare_capture)?;
    add_bare_copies(&corpora.join("vulkan_calls"), bare_capture)?;
    add_bare_copies(&corpora.join("apitrace"), bare_trace)
}

/// What `cargo fuzz` needs: a project with a binary for each target.
fn make_project(folder: &Path) -> anyhow::Result<()> {
    let mut manifest = format!(
        "[workspace]\n[package]\nname = \"targets\"\nedition = \"2024\"\nmetadata.cargo-fuzz = true\n\
         [dependencies]\nlibfuzzer-sys = \"0.4\"\nframelight-fuzz.path = {:?}\n",
        shell::root().join("crates/fuzz")
    );
    fs::create_dir_all(folder)?;
    for target in TARGETS {
        manifest += &format!("[[bin]]\nname = \"{target}\"\npath = \"{target}.rs\"\n");
        fs::write(
            folder.join(format!("{target}.rs")),
            format!(
                "#![no_main]\nlibfuzzer_sys::fuzz_target!(|input: &[u8]| framelight_fuzz::{target}(input));\n"
            ),
        )?;
    }
    fs::copy(shell::root().join("Cargo.lock"), folder.join("Cargo.lock"))?;
    Ok(fs::write(folder.join("Cargo.toml"), manifest)?)
}

pub fn run(mut targets: Vec<String>, seconds: u64) -> anyhow::Result<()> {
    let folder = shell::target_folder().join("fuzz");
    if !folder.join("corpora").exists() {
        make_seeds(&folder.join("corpora"))?;
    }
    if targets.is_empty() {
        targets = TARGETS.map(Into::into).into();
    }
    make_project(&folder.join("project"))?;
    for target in targets {
        let mut cargo = Command::new(env!("CARGO"));
        // A sanitizer needs a nightly compiler, and the parsers are safe code. Overflows are checked.
        cargo
            .args(["fuzz", "run", "--sanitizer=none", "--codegen-units=8", "--fuzz-dir"])
            .arg(folder.join("project"))
            .arg("--target-dir")
            .arg(&folder)
            .arg(&target)
            .arg(folder.join("corpora").join(&target));
        cargo.args([
            "--",
            "-timeout=10",
            "-rss_limit_mb=1024",
            "-malloc_limit_mb=512",
            &format!("-max_len={LONGEST_SEED}"),
            &format!("-max_total_time={seconds}"),
        ]);
        shell::run(
            cargo
                .env("FRAMELIGHT_METRICS", shell::root().join("workloads/metrics"))
                .current_dir(shell::root()),
        )?;
    }
    Ok(())
}
