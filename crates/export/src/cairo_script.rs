//! Writes a replayable capture's cairo as a script. Every object has a name, so nothing stays on the stack.

use framelight_api::{Function, Handle, Kind, Replay, cairo};
use framelight_capture::{Capture, Number, Payloads, Value};
use framelight_import::cairo_script::operators::{self, GETTERS, OPTIONS, keeps_subject};
use framelight_import::cairo_script::pixels;
use framelight_vocabulary::cairo_targets;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt::Write as _;
use std::io::{self, Write};

fn ascii85(opening: &str, bytes: &[u8]) -> String {
    let mut text = String::from(opening);
    for group in bytes.chunks(4) {
        let word = group.iter().chain(&[0; 3]).take(4).fold(0, |word, &byte| word << 8 | u32::from(byte));
        text.extend(
            (0..5)
                .rev()
                .take(group.len() + 1)
                .map(|place| char::from(b'!' + (word / 85u32.pow(place) % 85) as u8)),
        );
    }
    text + "~>"
}

fn deflated(bytes: &[u8]) -> String {
    let mut encoder = flate2::write::ZlibEncoder::new(
        (bytes.len() as u32).to_be_bytes().to_vec(),
        flate2::Compression::fast(),
    );
    ascii85("<|", &encoder.write_all(bytes).and_then(|()| encoder.finish()).unwrap_or_default())
}

fn string(bytes: &[u8]) -> String {
    let escaped = bytes.iter().map(|&byte| {
        if matches!(byte, b' '..=b'~') && !b"()\\".contains(&byte) {
            char::from(byte).into()
        } else {
            format!("\\{byte:03o}")
        }
    });
    format!("({})", escaped.collect::<String>())
}

fn number(value: Number) -> String {
    match value {
        Number::Double(value) if !value.is_finite() => "0".into(),
        Number::Double(value) if value.abs() < 1e9 => format!("{value}"),
        Number::Double(value) => format!("{value:.1}"),
        other => (other.word() as i32).to_string(),
    }
}

fn glyphs(records: &[u8]) -> String {
    let mut text = String::from("[");
    for [index, x, y] in records.as_chunks().0.as_chunks().0.iter().map(|glyph| glyph.map(u64::from_le_bytes))
    {
        let [x_text, y_text] = [x, y].map(|bits| number(Number::Double(f64::from_bits(bits))));
        let _ = write!(text, " {} {y_text} [{index}]", if f64::from_bits(x).is_nan() { "" } else { &x_text });
    }
    text + " ]"
}

/// The member `/metrics` of a user font or a glyph, if it has them.
fn metrics(extents: &Value) -> String {
    if !extents.has_data() {
        return String::new();
    }
    format!("/metrics [{}] ", extents.elements().map(number).collect::<Vec<_>>().join(" "))
}

struct Script<'a> {
    payloads: Payloads<'a>,
    operators: HashMap<&'static str, &'static str>,
    targets: HashSet<usize>,
    described: usize,
    /// By address: its kind, and how to write it.
    objects: HashMap<u64, (Handle, String)>,
    /// The operators that give a surface its device offset and scale.
    placings: HashMap<u64, [String; 2]>,
    /// The names of fonts that have been written, by their description.
    fonts: HashMap<String, String>,
    /// The contexts of the glyphs whose procedures are being written.
    glyph_contexts: HashSet<u64>,
}

impl Script<'_> {
    /// Takes what is on top of the stack.
    fn define(&mut self, kind: Handle, address: u64) -> String {
        let name = format!("o{address:x}");
        self.objects.insert(address, (kind, name.clone()));
        format!("/{name} exch def")
    }

    fn operand(&mut self, kind: Kind, value: &Value) -> Option<String> {
        let list = || value.elements().map(number).collect::<Vec<_>>().join(" ");
        Some(match kind {
            _ if kind.handle().is_some() => self
                .objects
                .get(&value.number.word())
                .filter(|(known, _)| Some(*known) == kind.handle())?
                .1
                .clone(),
            Kind::Value(_) => number(value.number),
            Kind::In(..) if value.param.name.contains("matrix") || value.param.name == "ctm" => {
                format!("{} matrix", list())
            }
            Kind::In(..) => format!("[{}]", list()),
            Kind::Payload(_) if value.param.name == "glyphs" => glyphs(&self.payloads.of(value)?),
            Kind::Text { .. } => string(value.kept()),
            _ => String::new(),
        })
    }

    fn surface(&mut self, words: &[u64]) -> Option<String> {
        let &[address, backend, content, format, width, height] = words else { return None };
        let format = if backend == 0 { format } else { cairo::format_for(content as u32).into() };
        let maker = if self.targets.contains(&self.described) { "surface" } else { "image" };
        self.described += 1;
        self.placings.remove(&address);
        Some(format!(
            "<< /width {} /height {} /content {content} /format {format} >> {maker} {}",
            width.max(1),
            height.max(1),
            self.define(Handle::Surface, address)
        ))
    }

    fn pixels(&mut self, surface: &str, words: &[u64], data: &Value) -> Option<String> {
        let &[address, x, y, format, width, height, stride, ..] = words else { return None };
        let source = deflated(&pixels::to_script(
            &self.payloads.of(data)?,
            format as u32,
            width as u32,
            stride as usize,
        ));
        let [offset, scale] = self.placings.get(&address).cloned().unwrap_or_default();
        Some(format!(
            "{surface} 0 0 set-device-offset 1 1 set-device-scale context {x} {y} translate 0 0 {width} {height} rectangle {} set-operator \
             << /width {width} /height {height} /format {format} /source {source} >> image pattern set-source fill pop {surface} {scale} {offset} pop",
            cairo::SOURCE
        ))
    }

    /// A script has either a font's name or its file. Only the name carries its hinting.
    fn face(&mut self, words: &[u64], values: &[Value]) -> Option<String> {
        let by_name = values[1].has_data().then(|| format!("/pattern {}", string(values[1].kept())));
        let members = by_name.or_else(|| {
            Some(format!(
                "/source {} /index {} /flags {}",
                deflated(&self.payloads.of(&values[4])?),
                words[2],
                words[3]
            ))
        })?;
        let key = format!("{:?} {:?} {:?}", values[1].kept(), values[4].pieces(), &words[2..4]);
        let next = format!("font{}", self.fonts.len());
        let name = self.fonts.entry(key).or_insert(next.clone()).clone();
        let made =
            if name == next { format!("/{name} << /type 42 {members} >> font def ") } else { String::new() };
        Some(format!("{made}{name} {}", self.define(Handle::Face, words[0])))
    }

    fn user_face(&mut self, address: u64, values: &[Value]) -> String {
        let mut encoding = String::new();
        if let Some(characters) = self.payloads.of(&values[2]) {
            let name = |&character| format!("/uni{:04}", u32::from_le_bytes(character));
            let names: Vec<_> = characters.as_chunks().0.iter().map(name).collect();
            encoding = format!("/encoding [{}] ", names.join(" "));
        }
        let metrics = metrics(&values[1]);
        format!("<< /type 3 {metrics}{encoding}/glyphs array >> font {}", self.define(Handle::Face, address))
    }

    /// Opens the glyph's procedure, which lasts until its context ends.
    fn glyph(&mut self, words: &[u64], values: &[Value]) -> Option<String> {
        let (_, face) = self.objects.get(&words[0])?.clone();
        self.glyph_contexts.insert(words[2]);
        let context = self.define(Handle::Context, words[2]);
        Some(format!("{face} /glyphs get {} << {}/render {{ dup {context}", words[1], metrics(&values[3])))
    }

    /// `None` if it cannot be written.
    fn line(&mut self, function: &Function, values: &[Value], result: Option<u64>) -> Option<String> {
        let words: Vec<_> = values.iter().map(|value| value.number.word()).collect();
        let name = function.name.trim_start_matches("cairo_");
        match name {
            _ if words.len() != function.params.len() => return None,
            "flCairoSurface" => return self.surface(&words),
            "flCairoFace" => return self.face(&words, values),
            "flCairoUserFace" => return Some(self.user_face(words[0], values)),
            "flCairoGlyph" => return self.glyph(&words, values),
            "flCairoEnd" if self.glyph_contexts.remove(&words[0]) => {
                let (_, name) = self.objects.remove(&words[0])?;
                return Some(format!("/{name} undef }} >> set pop pop"));
            }
            "flCairoEnd" => {
                return Some(
                    self.objects
                        .remove(&words[0])
                        .filter(|(kind, _)| *kind != Handle::Options)
                        .map(|(_, name)| format!("/{name} undef"))
                        .unwrap_or_default(),
                );
            }
            "flCairoOptions" => {
                let members: Vec<_> =
                    OPTIONS.iter().zip(&words[1..]).map(|(key, value)| format!("/{key} {value}")).collect();
                self.objects.insert(words[0], (Handle::Options, format!("<< {} >>", members.join(" "))));
                return Some(String::new());
            }
            _ => {}
        }
        let given = function
            .params
            .iter()
            .zip(values)
            .map(|(param, value)| self.operand(param.kind, value))
            .collect::<Option<Vec<_>>>()?;
        let all = given.join(" ");
        let placed_surface =
            || format!("{} pattern {} {} translate", given[1], negated(&given[2]), negated(&given[3]));
        let body = match (name, GETTERS.iter().find(|(_, getter)| *getter == function.name)) {
            (_, Some((key, _))) => format!("{all} /{key} get exch pop"),
            ("flCairoPixels", _) => return self.pixels(&given[0], &words, &values[7]),
            ("flCairoCopy", _) => format!("{all} set-source-image pop"),
            (
                "flCairoReadback"
                | "surface_flush"
                | "surface_finish"
                | "tag_begin"
                | "tag_end"
                | "ft_font_face_set_synthesize"
                | "ft_font_face_unset_synthesize"
                | "pattern_set_dither",
                _,
            ) => String::new(),
            ("push_group", _) => format!("{all} {} push-group pop", cairo::COLOR_ALPHA),
            ("pop_group_to_source", _) => format!("{all} pop-group set-source pop"),
            ("identity_matrix", _) => format!("{all} identity set-matrix pop"),
            ("set_source_surface", _) => format!("{} {} set-source pop", given[0], placed_surface()),
            ("mask_surface", _) => format!("{} {} mask pop", given[0], placed_surface()),
            ("set_dash", _) => format!("{} {} {} set-dash pop", given[0], given[1], given[3]),
            ("show_glyphs", _) | ("glyph_path", _) => {
                format!("{} {} {} pop", given[0], given[1], self.operators[function.name])
            }
            ("show_text_glyphs", _) => format!("{} {} show-glyphs pop", given[0], given[3]),
            ("surface_create_similar", _) => {
                format!("{} {} {} {} similar", given[0], given[2], given[3], given[1])
            }
            ("recording_surface_create", _) => format!("{all} record"),
            ("pattern_add_color_stop_rgb", _) => format!("{all} 1 add-color-stop pop"),
            ("mesh_pattern_set_corner_color_rgb", _) => format!("{all} 1 set-corner-color pop"),
            ("scaled_font_get_font_face", _) => return Some(String::new()),
            ("toy_font_face_create", _) => format!(
                "<< /width 1 /height 1 >> image context {all} select-font-face /font-face get exch pop"
            ),
            _ => {
                // Many operators leave their first operand on the stack, under their result if they have one.
                let cleanup = match (keeps_subject(function), result) {
                    (false, _) => "",
                    (true, None) => " pop",
                    (true, Some(_)) => " exch pop",
                };
                format!("{all} {}{cleanup}", self.operators.get(function.name)?)
            }
        };
        if let Some(place) =
            ["surface_set_device_offset", "surface_set_device_scale"].iter().position(|known| *known == name)
        {
            self.placings.entry(words[0]).or_default()[place] =
                format!("{} {}", given[1..].join(" "), self.operators[function.name]);
        }
        Some(match function.result.and_then(Kind::handle).zip(result) {
            Some((kind, address)) => format!("{body} {}", self.define(kind, address)),
            None => body,
        })
    }
}

fn negated(number: &str) -> String {
    number.strip_prefix('-').map_or_else(|| format!("-{number}"), Into::into)
}

/// Returns how many calls of each function were left out.
pub fn export(capture: &Capture, pid: u32, mut out: impl Write) -> io::Result<BTreeMap<&'static str, u64>> {
    let names = capture.names();
    let mut left_out = BTreeMap::new();
    let mut operators = HashMap::new();
    for (name, number) in operators::calls() {
        operators.entry(framelight_api::FUNCTIONS[number].name).or_insert(name);
    }
    let mut script = Script {
        payloads: capture.payloads(),
        operators,
        targets: cairo_targets(capture, pid),
        described: 0,
        objects: HashMap::new(),
        placings: HashMap::new(),
        fonts: HashMap::new(),
        glyph_contexts: HashSet::new(),
    };
    let known = |name| {
        framelight_api::number_of(name)
            .and_then(framelight_api::function)
            .filter(|known| known.api == framelight_api::Api::Cairo && known.replay != Replay::Skip)
    };
    let functions: HashMap<_, _> = names
        .functions()
        .filter_map(|(id, signature)| Some((id, (signature, known(&signature.name)?))))
        .collect();
    writeln!(out, "%!CairoScript")?;
    for block in capture.blocks() {
        for command in block.commands(names).filter(|command| command.thread.pid == pid) {
            let Some(&(signature, function)) = functions.get(&command.function) else { continue };
            let values: Vec<_> = command.row.arguments(signature).collect();
            let result = command.row.result(signature);
            match script.line(function, &values, result.map(|result| result.number.word())) {
                Some(line) if line.is_empty() => {}
                Some(line) => writeln!(out, "{line}")?,
                None => *left_out.entry(function.name).or_default() += 1,
            }
        }
    }
    out.flush().map(|()| left_out)
}
