//! Compares two sides' frames, pixel by pixel.

use super::{Diff, files_in, source};
use crate::commands::replay::{frames, make_folder};
use crate::commands::{print, print_json, verdict};
use anyhow::{Context, ensure};
use framelight_analysis::units::{counted, number, printable};
use framelight_replay::PlayOptions;
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};

const MOST_PIXELS: u64 = 1 << 28;

struct Picture {
    size: [u32; 2],
    /// Red, green and blue. A window's alpha means nothing.
    pixels: Vec<[u8; 3]>,
}

impl Picture {
    fn read(path: &Path) -> anyhow::Result<Self> {
        let mut decoder = png::Decoder::new(BufReader::new(File::open(path)?));
        decoder.set_transformations(png::Transformations::normalize_to_color8());
        let mut reader = decoder.read_info()?;
        let size = [reader.info().width, reader.info().height];
        ensure!(u64::from(size[0]) * u64::from(size[1]) <= MOST_PIXELS, "it has over {MOST_PIXELS} pixels");
        let mut bytes = vec![0; reader.output_buffer_size()];
        let channels = reader.next_frame(&mut bytes)?.color_type.samples();
        Ok(Self {
            size,
            pixels: bytes
                .chunks_exact(channels)
                .map(|pixel| pixel.first_chunk().copied().unwrap_or([pixel[0]; 3]))
                .collect(),
        })
    }

    fn write(&self, path: &Path) -> anyhow::Result<()> {
        let mut encoded = Vec::new();
        let mut encoder = png::Encoder::new(&mut encoded, self.size[0], self.size[1]);
        encoder.set_color(png::ColorType::Rgb);
        encoder.write_header()?.write_image_data(self.pixels.as_flattened())?;
        Ok(framelight_files::write(path, encoded)?)
    }
}

#[derive(Serialize)]
struct Difference {
    picture: String,
    /// How many differ, and by how much of 255 at most. Unknown if the two cannot be laid over each other.
    pixels: Option<u64>,
    largest: Option<u8>,
    message: String,
}

/// By name.
fn pictures_of(side: &Path, diff: &Diff, scratch: &Path) -> anyhow::Result<BTreeMap<String, PathBuf>> {
    if !side.is_dir() {
        let playing = PlayOptions {
            frames: diff.frames.as_ref().map(frames),
            screenshots: Some(scratch.into()),
            ..PlayOptions::default()
        };
        source(side)
            .read(|capture| source(side).replay(capture, |replayer| replayer.play(playing)).map(drop))?;
    }
    let files = files_in(if side.is_dir() { side } else { scratch })?
        .into_iter()
        .filter(|file| file.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("png")));
    let is_wanted = |name: &str| {
        let frame = name.trim_matches(|letter: char| !letter.is_ascii_digit()).parse();
        match (&diff.frames, frame) {
            (Some(frames), Ok(frame)) => frames.contains(frame),
            _ => true,
        }
    };
    let named: BTreeMap<_, _> = files
        .map(|file| (file.file_name().unwrap_or_default().to_string_lossy().into_owned(), file))
        .filter(|(name, _)| is_wanted(name))
        .collect();
    ensure!(
        !named.is_empty(),
        "{}: it has no pictures; give a replayable capture with frames, or a folder of PNG files",
        side.display()
    );
    Ok(named)
}

fn difference(name: &str, files: [Option<&PathBuf>; 2], diff: &Diff) -> anyhow::Result<Option<Difference>> {
    let unlike =
        |message| Ok(Some(Difference { picture: name.into(), pixels: None, largest: None, message }));
    let [before, after] = files.map(|file| {
        file.map(|file| {
            Picture::read(file).with_context(|| format!("{}: cannot read the picture", file.display()))
        })
        .transpose()
    });
    let Some((before, mut after)) = before?.zip(after?) else {
        return unlike(format!(
            "only {} has it",
            if files[0].is_some() { &diff.before } else { &diff.after }.display()
        ));
    };
    if before.size != after.size {
        return unlike(format!(
            "it was {}×{} and is {}×{}",
            before.size[0], before.size[1], after.size[0], after.size[1]
        ));
    }
    let mut pixels = 0;
    let mut largest = 0;
    for (old, new) in before.pixels.iter().zip(&mut after.pixels) {
        let distance = old.iter().zip(&*new).map(|(old, &new)| old.abs_diff(new)).max().unwrap_or(0);
        largest = largest.max(distance);
        // The later picture becomes a faded one, with the differences in red.
        if f64::from(distance) > diff.fuzz * 255.0 {
            pixels += 1;
            *new = [255, 0, 0];
        } else {
            *new = new.map(|channel| 192 + channel / 4);
        }
    }
    if pixels == 0 {
        return Ok(None);
    }
    if let Some(folder) = &diff.images {
        let path = folder.join(name).with_extension("diff.png");
        after.write(&path).with_context(|| format!("{}: cannot write it", path.display()))?;
    }
    let message = format!(
        "{} of {} changed, by up to {largest} of 255",
        counted(pixels, "pixel"),
        number(after.pixels.len() as u64)
    );
    Ok(Some(Difference { picture: name.into(), pixels: Some(pixels), largest: Some(largest), message }))
}

pub fn compare(diff: &Diff) -> anyhow::Result<bool> {
    ensure!((0.0..=1.0).contains(&diff.fuzz), "--fuzz is from 0 to 1");
    let scratch = [tempfile::tempdir()?, tempfile::tempdir()?];
    let before = pictures_of(&diff.before, diff, scratch[0].path())?;
    let after = pictures_of(&diff.after, diff, scratch[1].path())?;
    make_folder(diff.images.as_deref())?;
    let names: BTreeSet<_> = before.keys().chain(after.keys()).collect();
    let mut found = Vec::new();
    for &name in &names {
        if let Some(difference) = difference(name, [before.get(name), after.get(name)], diff)? {
            found.push(difference);
        }
    }
    let printed = if diff.json {
        print_json(&serde_json::json!({ "pictures": names.len(), "differences": found }))
    } else {
        print(|out| {
            for Difference { picture, message, .. } in &found {
                writeln!(out, "{}", printable(&format!("{picture}: {message}")))?;
            }
            Ok(writeln!(out, "{} of {} differ.", found.len(), counted(names.len() as u64, "picture"))?)
        })
    };
    verdict(found.is_empty(), printed)
}
