//! Chooses the signature that each of a trace's calls has in the capture.
//!
//! A trace gives each value its own type, while a capture has one signature for all calls of a function. Mostly
//! the signature in the API's table fits. Where a value does not, or the function is not in the table, the
//! function is declared again with parameters that suit the values. One function may so have several variants.

use super::parse::{Details, Function, Value};
use super::rows::Shape;
use framelight_api::Hook;
use framelight_capture::{ApiName, Form, FunctionId, Param, Scalar, Signature, Vocabulary, Writer};
use framelight_vocabulary::ApiVocabulary;
use rustc_hash::FxHashMap;
use std::io::{self, Write};
use std::rc::Rc;

#[derive(PartialEq, Eq, Hash)]
struct Variant {
    /// The trace's id for the function.
    function: u64,
    is_fake: bool,
    /// What stands in for each parameter, and last for the result. It is empty if nothing needs to.
    stand_ins: Vec<Option<Shape>>,
}

/// A variant that has been declared in the capture.
pub struct Declared {
    pub id: FunctionId,
    pub signature: Signature,
    pub ends_frame: Option<FrameEnd>,
}

#[derive(Clone, Copy)]
pub struct FrameEnd {
    /// The position of the parameter that is the surface, if there is one.
    pub surface_param: Option<u8>,
}

pub struct Signatures {
    vocabulary: ApiVocabulary,
    /// The API table's signature for each of the trace's functions, if it has as many parameters.
    standard: FxHashMap<u64, Option<Signature>>,
    declared: FxHashMap<Variant, Rc<Declared>>,
}

fn standard_signature(vocabulary: &mut ApiVocabulary, function: &Function) -> Option<Signature> {
    let signature = vocabulary.signature(framelight_api::number_of(&function.name)? as u16)?;
    if signature.params.len() == function.params.len() { Some(signature) } else { None }
}

/// Returns `None` if there is no value, or if the table's parameter can hold it.
fn stand_in(param: Option<&Param>, value: Option<&Value>) -> Option<Shape> {
    let value = value?;
    if param.is_some_and(|param| value.fits(param.form)) { None } else { Some(value.shape()) }
}

fn variant_of(function: &Function, details: &Details, standard: Option<&Signature>) -> Variant {
    let mut stand_ins = Vec::with_capacity(function.params.len() + 1);
    for index in 0..function.params.len() {
        stand_ins.push(stand_in(standard.map(|standard| &standard.params[index]), details.argument(index)));
    }
    stand_ins.push(stand_in(standard.and_then(|standard| standard.result.as_ref()), details.result.as_ref()));
    if stand_ins.iter().all(Option::is_none) {
        stand_ins = Vec::new();
    }
    Variant { function: function.id, is_fake: details.is_fake, stand_ins }
}

fn signature_of(function: &Function, variant: &Variant, standard: Option<&Signature>) -> Signature {
    let mut signature = standard.cloned().unwrap_or_else(|| Signature {
        name: function.name.clone(),
        api: ApiName::Other("other".into()),
        params: function.params.iter().map(|name| Param::plain(name, Scalar::U8, Form::Text)).collect(),
        result: None,
    });
    if let Some((result_shape, param_shapes)) = variant.stand_ins.split_last() {
        for (param, shape) in signature.params.iter_mut().zip(param_shapes) {
            if let Some(shape) = shape {
                *param = shape.param(&param.name);
            }
        }
        if let Some(shape) = result_shape {
            signature.result = Some(shape.param("result"));
        }
    }
    // A fake call is one that apitrace added, for something that the program did without a call.
    if variant.is_fake {
        signature.api = ApiName::Added;
    }
    signature
}

fn frame_end(name: &str, is_standard: bool) -> Option<FrameEnd> {
    let number = framelight_api::number_of(name).filter(|_| is_standard);
    match number.and_then(framelight_api::function).map(|function| function.hook) {
        Some(Hook::Present { surface }) => Some(FrameEnd { surface_param: surface }),
        None if framelight_api::by_name::ends_frame(name) => Some(FrameEnd { surface_param: None }),
        _ => None,
    }
}

impl Signatures {
    pub fn new(vocabulary: ApiVocabulary) -> Self {
        Self { vocabulary, standard: FxHashMap::default(), declared: FxHashMap::default() }
    }

    /// Returns the variant that fits a call, and declares it if it is new.
    pub fn for_call(
        &mut self,
        function: &Function,
        details: &Details,
        writer: &mut Writer<impl Write>,
    ) -> io::Result<Rc<Declared>> {
        let standard = self
            .standard
            .entry(function.id)
            .or_insert_with(|| standard_signature(&mut self.vocabulary, function));
        let standard = standard.as_ref();
        let variant = variant_of(function, details, standard);
        if let Some(declared) = self.declared.get(&variant) {
            return Ok(declared.clone());
        }
        let signature = signature_of(function, &variant, standard);
        let id =
            writer.declare(signature.clone()).ok_or_else(|| io::Error::other("it has too many functions"))?;
        let ends_frame = frame_end(&function.name, standard.is_some());
        let declared = Rc::new(Declared { id, signature, ends_frame });
        self.declared.insert(variant, declared.clone());
        Ok(declared)
    }
}
