//! Makes SPIR-V readable, and finds the descriptors that it uses.

use super::pipeline::Stage;
use rspirv::binary::Disassemble;
use rspirv::dr::{Instruction, Module, Operand};
use rspirv::spirv::{Decoration, Op};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;
use std::io::Write;
use std::process::{Command, Stdio};
use std::sync::{Mutex, PoisonError};
use xxhash_rust::xxh3::xxh3_128;

/// What a shader declares at a binding.
#[derive(Default)]
pub struct Variable {
    pub name: Option<String>,
    pub is_array: bool,
    pub is_sampler: bool,
}

/// By set and binding.
pub type UsedBindings = BTreeMap<(u32, u32), Variable>;

fn text_of(operand: &Operand) -> Option<&str> {
    if let Operand::LiteralString(text) = operand { Some(text) } else { None }
}

/// What a compiler leaves in a module when it is asked for debug information.
fn embedded_source(module: &Module) -> Option<String> {
    let parts = module
        .debug_string_source
        .iter()
        .filter(|own| matches!(own.class.opcode, Op::Source | Op::SourceContinued));
    let source: String = parts.flat_map(|own| &own.operands).filter_map(text_of).collect();
    // glslang leaves only comments there unless it is asked for the text.
    source.contains('{').then_some(source)
}

/// GLSL from SPIRV-Cross, if that is installed and can do it.
fn decompiled(stage: &Stage) -> Option<String> {
    let mut file = tempfile::NamedTempFile::new().ok()?;
    file.write_all(&stage.code).ok()?;
    let mut command = Command::new("spirv-cross");
    // Earlier versions of GLSL lose the locations, without which the source would not compile again.
    command.arg(file.path()).args([
        "--vulkan-semantics",
        "--version",
        "450",
        "--no-es",
        "--entry",
        &stage.entry,
    ]);
    let output = command.stdin(Stdio::null()).output().ok().filter(|output| output.status.success())?;
    Some(format!("// Decompiled from SPIR-V by spirv-cross.\n{}", String::from_utf8_lossy(&output.stdout)))
}

/// Each is found once in a process, since starting spirv-cross takes longer than all the rest of a state.
pub fn source(stage: &Stage) -> String {
    static KNOWN: Mutex<BTreeMap<(u128, String), String>> = Mutex::new(BTreeMap::new());
    let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    known.entry((xxh3_128(&stage.code), stage.entry.clone())).or_insert_with(|| find_source(stage)).clone()
}

fn find_source(stage: &Stage) -> String {
    let module = rspirv::dr::load_bytes(&stage.code).ok();
    let disassembled =
        |module: &Module| format!("; Install spirv-cross to see this as GLSL.\n{}\n", module.disassemble());
    let source = module
        .as_ref()
        .and_then(embedded_source)
        .or_else(|| decompiled(stage))
        .or_else(|| module.as_ref().map(disassembled));
    source
        .unwrap_or_else(|| format!("{} bytes that are no SPIR-V which framelight can read", stage.code.len()))
}

/// The ids that the module's code refers to. A variable that is not among them is only declared.
pub fn mentioned_ids(module: &Module) -> FxHashSet<u32> {
    let instructions =
        module.functions.iter().flat_map(|function| &function.blocks).flat_map(|block| &block.instructions);
    instructions.flat_map(|own| &own.operands).filter_map(Operand::id_ref_any).collect()
}

fn add_used_bindings(module: &Module, used: &mut UsedBindings) {
    let mentioned = mentioned_ids(module);
    let mut names = FxHashMap::default();
    for instruction in &module.debug_names {
        if let [Operand::IdRef(id), Operand::LiteralString(name)] = &instruction.operands[..] {
            names.insert(*id, name);
        }
    }
    let mut places = FxHashMap::<u32, (u32, Option<u32>)>::default();
    for annotation in &module.annotations {
        match annotation.operands[..] {
            [
                Operand::IdRef(id),
                Operand::Decoration(Decoration::DescriptorSet),
                Operand::LiteralBit32(set),
            ] => places.entry(id).or_default().0 = set,
            [
                Operand::IdRef(id),
                Operand::Decoration(Decoration::Binding),
                Operand::LiteralBit32(binding),
            ] => places.entry(id).or_default().1 = Some(binding),
            _ => {}
        }
    }
    let globals: FxHashMap<_, _> =
        module.types_global_values.iter().filter_map(|own| Some((own.result_id?, own))).collect();
    // A pointer's type and an array's both name one other type first.
    let inner =
        |kind: &Instruction| globals.get(&kind.operands.iter().find_map(Operand::id_ref_any)?).copied();
    for global in &module.types_global_values {
        let Some(id) = global.result_id.filter(|id| mentioned.contains(id)) else { continue };
        let Some(&(set, Some(binding))) = places.get(&id) else { continue };
        let kind = global.result_type.and_then(|pointer| inner(globals.get(&pointer)?));
        let is_array =
            kind.is_some_and(|kind| matches!(kind.class.opcode, Op::TypeArray | Op::TypeRuntimeArray));
        let element = if is_array { kind.and_then(inner) } else { kind };
        let is_sampler = element.is_some_and(|element| element.class.opcode == Op::TypeSampler);
        let name = names.get(&id).filter(|name| !name.is_empty()).map(|&name| name.clone());
        used.entry((set, binding)).or_insert(Variable { name, is_array, is_sampler });
    }
}

/// `None` if any stage cannot be read, and so may use any.
pub fn used_bindings(stages: &[Stage]) -> Option<UsedBindings> {
    let mut used = UsedBindings::new();
    for stage in stages {
        add_used_bindings(&rspirv::dr::load_bytes(&stage.code).ok()?, &mut used);
    }
    Some(used).filter(|_| !stages.is_empty())
}
