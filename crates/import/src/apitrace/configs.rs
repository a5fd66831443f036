//! Works out the format of each window, which a trace does not state, from its calls about configs.
//!
//! A program that walks the list of configs asks for their attributes, and the answers are exact. One that
//! lets GLX or EGL choose gives only least values. Both sort the matches so that the first has no buffer
//! that was not asked for. Where neither tells, a buffer is assumed to be there, as it is in apitrace.

use super::parse::{Details, Value};
use framelight_api::{Creates, Purpose};
use framelight_capture::Scalar;
use rustc_hash::FxHashMap;

/// Bits of red, green, blue, alpha, depth and stencil; samples; and whether it is sRGB.
pub type Format = [u32; 8];
const ALPHA: usize = 3;
const DEPTH: usize = 4;
const STENCIL: usize = 5;
const SAMPLES: usize = 6;
const SRGB: usize = 7;
const ASSUMED: Format = [8, 8, 8, 8, 24, 8, 0, 0];

/// The attributes that give the members of a `Format`. In EGL, sRGB is a matter of the surface.
const GLX_FORMAT: [u64; 8] = [8, 9, 10, 11, 12, 13, 100_001, 0x20b2];
const EGL_FORMAT: [u64; 7] = [0x3024, 0x3023, 0x3022, 0x3021, 0x3025, 0x3026, 0x3031];
/// Each of these has GLX's number for the attribute, and then EGL's.
const SAMPLE_BUFFERS: [u64; 2] = [100_000, 0x3032];
const CONFIG_ID: [u64; 2] = [0x8013, 0x3028];
const GLX_VISUAL_ID: u64 = 0x800b;
/// `GLX_USE_GL`, `GLX_RGBA`, `GLX_DOUBLEBUFFER` and `GLX_STEREO` have no value in `glXChooseVisual`.
const GLX_SWITCHES: [u64; 4] = [1, 4, 5, 6];
const EGL_NONE: u64 = 0x3038;
const EGL_SRGB_COLORSPACE: (u64, u64) = (0x309d, 0x3089);
/// Beyond so many of a kind, all are forgotten, so that a trace cannot fill the memory with them.
const MAX_HANDLES: usize = 1 << 16;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Key {
    Config(u64),
    Visual(u64),
}

/// What the trace has shown of a config.
#[derive(Clone, Copy, Default)]
struct Evidence {
    exact: [Option<u32>; 8],
    least: Format,
    /// The config was the best match of a request.
    was_first: bool,
    is_egl: bool,
}

impl Evidence {
    fn format(&self) -> Format {
        std::array::from_fn(|member| match (self.exact[member], self.least[member]) {
            (Some(exact), _) => exact,
            (None, 0) if self.was_first && member >= ALPHA => 0,
            // GLX prefers the deepest buffer, and EGL the shallowest. None is under 16 bits, or under 24
            // beside a stencil.
            (None, least @ 1..) if member == DEPTH && self.is_egl && self.least[STENCIL] == 0 => {
                least.max(16)
            }
            (None, least) => least.max(ASSUMED[member]),
        })
    }
}

struct Surface {
    format: Format,
    /// The context whose format it took, if it has no config of its own.
    context: Option<u64>,
}

#[derive(Default)]
pub struct Configs {
    evidence: FxHashMap<Key, Evidence>,
    /// The config of each visual that is known to have one.
    visuals: FxHashMap<u64, u64>,
    /// The latest request whose matches the trace does not list.
    unlisted: Option<Evidence>,
    contexts: FxHashMap<u64, Key>,
    surfaces: FxHashMap<u64, Surface>,
}

/// A pointer to one value is an array of that value.
fn pointee(value: &Value) -> &Value {
    match value {
        Value::Array(items) if items.len() == 1 => &items[0],
        _ => value,
    }
}

fn word(value: Option<&Value>) -> Option<u64> {
    pointee(value?).word(Scalar::U64)
}

fn attributes(list: Option<&Value>, switches: &[u64]) -> Vec<(u64, u64)> {
    let Some(Value::Array(items)) = list else { return Vec::new() };
    let mut words = items.iter().filter_map(|item| item.word(Scalar::U64));
    let mut pairs = Vec::new();
    while let Some(attribute) = words.next().filter(|&word| word != 0 && word != EGL_NONE) {
        if !switches.contains(&attribute)
            && let Some(value) = words.next()
        {
            pairs.push((attribute, value));
        }
    }
    pairs
}

/// The index in a `Format` of an attribute of either API.
fn member(attribute: u64) -> Option<usize> {
    let index = |attributes: &[u64]| attributes.iter().position(|&known| known == attribute);
    index(&GLX_FORMAT).or_else(|| index(&EGL_FORMAT))
}

impl Configs {
    /// The value is a config's handle, or an `XVisualInfo`.
    fn key(&self, value: &Value) -> Option<Key> {
        let Some(visual) = visual_id(value) else { return word(Some(value)).map(Key::Config) };
        Some(self.visuals.get(&visual).map_or(Key::Visual(visual), |&config| Key::Config(config)))
    }

    fn format(&self, key: Key) -> Option<Format> {
        match (self.evidence.get(&key), self.unlisted) {
            (Some(known), Some(request)) if known.least == Format::default() && !known.was_first => {
                Some(Evidence { exact: known.exact, ..request }.format())
            }
            (known, request) => known.or(request.as_ref()).map(Evidence::format),
        }
    }

    /// Follows a request for the configs that have at least these attributes.
    fn choose(&mut self, wanted: &[(u64, u64)], matches: Option<&Value>, is_egl: bool) {
        let mut request = Evidence { was_first: true, is_egl, ..Evidence::default() };
        // A negative value is "don't care".
        for &(attribute, value) in wanted.iter().filter(|(_, value)| *value as i32 > 0) {
            if CONFIG_ID.contains(&attribute) {
                // Every other attribute is then ignored.
                return;
            }
            let index = if SAMPLE_BUFFERS.contains(&attribute) { Some(SAMPLES) } else { member(attribute) };
            if let Some(index) = index {
                request.least[index] = request.least[index].max(value as u32);
            }
        }
        let matches = match matches {
            Some(Value::Array(matches)) => matches,
            Some(Value::Null) | None => return,
            Some(_) => {
                self.unlisted = Some(request);
                return;
            }
        };
        for (rank, found) in matches.iter().enumerate() {
            let Some(key) = self.key(found) else { continue };
            let known = self.evidence.entry(key).or_default();
            known.least = std::array::from_fn(|index| known.least[index].max(request.least[index]));
            known.was_first |= rank == 0;
            known.is_egl = is_egl;
        }
    }

    /// Follows a query of one attribute of a config.
    fn note_answer(&mut self, call: &Details) -> Option<()> {
        let key = self.key(call.argument(1)?)?;
        let attribute = word(call.argument(2))?;
        // In place of an answer that it did not keep, a trace has the address.
        let value = word(call.argument(3).filter(|value| matches!(value, Value::Array(_))))?;
        match key {
            Key::Config(config) if attribute == GLX_VISUAL_ID => self.link(value, config),
            _ => self.evidence.entry(key).or_default().exact[member(attribute)?] = Some(value as u32),
        }
        Some(())
    }

    /// What was learnt of the visual alone is not given up.
    fn link(&mut self, visual: u64, config: u64) {
        if !self.evidence.contains_key(&Key::Visual(visual)) {
            self.visuals.insert(visual, config);
        }
    }

    fn create_surface(&mut self, surface: u64, call: &Details) -> Option<()> {
        self.surfaces.remove(&surface);
        let known = call.argument(1).and_then(|config| self.format(self.key(config)?));
        let is_srgb = attributes(call.arguments.last()?.as_ref(), &[]).contains(&EGL_SRGB_COLORSPACE);
        let mut format = if is_srgb { known.unwrap_or(ASSUMED) } else { known? };
        format[SRGB] |= u32::from(is_srgb);
        self.surfaces.insert(surface, Surface { format, context: None });
        Some(())
    }

    /// A plain X window has the format of the first context that draws on it.
    fn bind(&mut self, surface: u64, context: u64) -> Option<(u64, Format)> {
        if !self.surfaces.contains_key(&surface) {
            let format = self.format(*self.contexts.get(&context)?)?;
            self.surfaces.insert(surface, Surface { format, context: Some(context) });
        }
        Some((surface, self.surfaces[&surface].format))
    }

    /// Follows a call of GLX or EGL that has returned. Returns the surfaces that it binds, with their formats.
    pub fn follow(&mut self, function: &str, call: &Details) -> Vec<(u64, Format)> {
        let sizes = [self.evidence.len(), self.visuals.len(), self.contexts.len(), self.surfaces.len()];
        if sizes.iter().any(|&size| size > MAX_HANDLES) {
            *self = Self::default();
        }
        let result = word(call.result.as_ref()).unwrap_or(0);
        let argument = |index| word(call.argument(index)).unwrap_or(0);
        let wanted = |index, switches| attributes(call.argument(index), switches);
        let creates = Purpose::of(function).creates;
        match function.trim_end_matches("SGIX") {
            "glXChooseVisual" => self.choose(&wanted(2, &GLX_SWITCHES), call.result.as_ref(), false),
            "glXChooseFBConfig" => self.choose(&wanted(2, &[]), call.result.as_ref(), false),
            "eglChooseConfig" if result != 0 => self.choose(&wanted(1, &[]), call.argument(2), true),
            "glXGetConfig" | "glXGetFBConfigAttrib" if result == 0 => {
                self.note_answer(call);
            }
            "eglGetConfigAttrib" if result != 0 => {
                self.note_answer(call);
            }
            "glXGetVisualFromFBConfig" => {
                if let Some(visual) = call.result.as_ref().and_then(visual_id) {
                    self.link(visual, argument(1));
                }
            }
            "glXDestroyContext" => {
                self.contexts.remove(&argument(1));
                self.surfaces.retain(|_, surface| surface.context != Some(argument(1)));
            }
            _ if result == 0 => {}
            "glXMakeCurrent" => return self.bind_both([argument(1); 2], argument(2)),
            "glXMakeContextCurrent" | "glXMakeCurrentReadSGI" | "eglMakeCurrent" => {
                return self.bind_both([argument(1), argument(2)], argument(3));
            }
            _ if creates == Some(Creates::GlxContext) => {
                // A visual that was exported as text has no key, and so only an unlisted request can be its.
                let key = call.argument(1).and_then(|config| self.key(config));
                self.contexts.insert(result, key.unwrap_or(Key::Config(0)));
            }
            _ if creates == Some(Creates::Surface) => {
                self.create_surface(result, call);
            }
            _ => {}
        }
        Vec::new()
    }

    fn bind_both(&mut self, [draw, read]: [u64; 2], context: u64) -> Vec<(u64, Format)> {
        let mut surfaces = vec![draw, read];
        surfaces.dedup();
        surfaces.retain(|&surface| surface != 0);
        surfaces.into_iter().filter_map(|surface| self.bind(surface, context)).collect()
    }
}

fn visual_id(value: &Value) -> Option<u64> {
    let Value::Struct(names, members) = pointee(value) else { return None };
    word(members.get(names.iter().position(|name| name == "visualid")?))
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    fn any_value() -> impl Strategy<Value = Value> {
        let words = vec![0, 1, 2, -1, 4, 12, 13, 100_001, 0x800b, 0x3031, 0x3038, 0x309d, 0x3089];
        let number = prop::sample::select(words).prop_map(Value::Integer);
        let visual = |id| Value::Struct(["visualid".to_owned()].into(), vec![id]);
        prop_oneof![
            3 => number.clone(),
            1 => number.clone().prop_map(visual),
            2 => prop::collection::vec(number, 0..5).prop_map(Value::Array),
        ]
    }

    fn any_call() -> impl Strategy<Value = (&'static str, Vec<Option<Value>>, Value)> {
        let functions = "glXChooseVisual glXChooseFBConfig eglChooseConfig glXGetConfig eglGetConfigAttrib \
            glXGetVisualFromFBConfig glXCreateContext glXDestroyContext eglCreateWindowSurface glXMakeCurrent \
            eglMakeCurrent";
        let function = prop::sample::select(functions.split(' ').collect::<Vec<_>>());
        (function, prop::collection::vec(prop::option::weighted(0.9, any_value()), 0..5), any_value())
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 200, ..Default::default() })]

        #[test]
        fn whatever_the_calls_binding_a_surface_again_keeps_its_format(calls in prop::collection::vec(any_call(), 0..60)) {
            let mut configs = Configs::default();
            for (function, arguments, result) in calls {
                let call = Details { arguments, result: Some(result), is_fake: false };
                let bound = configs.follow(function, &call);
                prop_assert_eq!(configs.follow(function, &call), bound);
            }
        }
    }
}
