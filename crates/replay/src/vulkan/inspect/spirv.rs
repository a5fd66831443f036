//! Changes a vertex stage so that transform feedback writes its outputs, and makes the shader that counts fragments.

use crate::inspection::{Attribute, Component};
use ash::vk::{PrimitiveTopology as Topology, ShaderStageFlags as Stage};
use rspirv::binary::Assemble;
use rspirv::dr::{Builder, Instruction, Module, Operand};
use rspirv::spirv::{self, BuiltIn, Decoration, ExecutionMode, ExecutionModel, Op, StorageClass};
use std::collections::BTreeMap;

/// Every device with transform feedback writes this much for a vertex.
const LONGEST_STRIDE: usize = 512;

/// The outputs of the last vertex stage, as they are written.
#[derive(Clone)]
pub struct Outputs {
    pub attributes: Vec<Attribute>,
    /// Absent if the stage passes the draw's own primitives on.
    pub topology: Option<Topology>,
}

pub struct Shader {
    module: Module,
    entry: u32,
    interface: Vec<u32>,
}

impl Shader {
    pub fn parse(code: &[u32], stage: Stage, name: &[u8]) -> Option<Self> {
        let wanted = match stage {
            Stage::VERTEX => ExecutionModel::Vertex,
            Stage::TESSELLATION_EVALUATION => ExecutionModel::TessellationEvaluation,
            _ => ExecutionModel::Geometry,
        };
        let module = rspirv::dr::load_words(code).ok()?;
        let (entry, interface) = module.entry_points.iter().find_map(|entry| match &entry.operands[..] {
            [
                Operand::ExecutionModel(model),
                Operand::IdRef(id),
                Operand::LiteralString(own),
                interface @ ..,
            ] if *model == wanted && own.as_bytes() == name => {
                Some((*id, interface.iter().filter_map(Operand::id_ref_any).collect()))
            }
            _ => None,
        })?;
        Some(Self { module, entry, interface })
    }

    fn global(&self, id: u32) -> Option<&Instruction> {
        self.module.types_global_values.iter().find(|own| own.result_id == Some(id))
    }

    /// Each variable of the entry point's in that class, with the type that it points to.
    fn variables(&self, class: StorageClass) -> Vec<(u32, u32)> {
        let typed = |&id: &u32| match self.global(self.global(id)?.result_type?)?.operands[..] {
            [Operand::StorageClass(own), Operand::IdRef(kind)] if own == class => Some((id, kind)),
            _ => None,
        };
        self.interface.iter().filter_map(typed).collect()
    }

    /// What follows the id in each decoration of it, or of its members.
    fn decorations(&self, id: u32) -> impl Iterator<Item = &[Operand]> {
        self.module.annotations.iter().filter_map(move |own| own.operands.strip_prefix(&[Operand::IdRef(id)]))
    }

    /// A variable's location, and its name or a description in place of that.
    fn located(&self, id: u32) -> Option<(u32, String)> {
        let location = self.decorations(id).find_map(|decoration| match decoration {
            [Operand::Decoration(Decoration::Location), Operand::LiteralBit32(location)] => Some(*location),
            _ => None,
        })?;
        let name = self.module.debug_names.iter().find_map(|own| match &own.operands[..] {
            [Operand::IdRef(named), Operand::LiteralString(name)] if *named == id && !name.is_empty() => {
                Some(name.clone())
            }
            _ => None,
        });
        Some((location, name.unwrap_or_else(|| format!("location {location}"))))
    }

    /// By location.
    pub fn input_names(&self) -> BTreeMap<u32, String> {
        self.variables(StorageClass::Input).into_iter().filter_map(|(id, _)| self.located(id)).collect()
    }

    /// For a scalar or a vector of 32 bits.
    fn components(&self, kind: u32) -> Option<(Component, usize)> {
        let kind = self.global(kind)?;
        match (kind.class.opcode, &kind.operands[..]) {
            (Op::TypeFloat, [Operand::LiteralBit32(32), ..]) => Some((Component::Float, 1)),
            (Op::TypeInt, [Operand::LiteralBit32(32), Operand::LiteralBit32(0)]) => {
                Some((Component::Unsigned, 1))
            }
            (Op::TypeInt, [Operand::LiteralBit32(32), _]) => Some((Component::Signed, 1)),
            (Op::TypeVector, &[Operand::IdRef(element), Operand::LiteralBit32(count)]) => {
                Some((self.components(element)?.0, count as usize))
            }
            _ => None,
        }
    }

    /// The variable that holds the position, and what precedes `Offset` in a decoration of the position itself.
    fn position(&self) -> Option<(u32, Vec<Operand>)> {
        let position = [Operand::Decoration(Decoration::BuiltIn), Operand::BuiltIn(BuiltIn::Position)];
        for (variable, kind) in self.variables(StorageClass::Output) {
            for id in [variable, kind] {
                if let Some(member) =
                    self.decorations(id).find_map(|decoration| decoration.strip_suffix(&position))
                {
                    return Some((variable, [&[Operand::IdRef(id)], member].concat()));
                }
            }
        }
        None
    }

    fn has_mode(&self, mode: ExecutionMode) -> bool {
        let start = [Operand::IdRef(self.entry), Operand::ExecutionMode(mode)];
        self.module.execution_modes.iter().any(|own| own.operands.starts_with(&start))
    }

    fn topology(&self, stage: Stage) -> Option<Topology> {
        use ExecutionMode::*;
        match stage {
            Stage::VERTEX => None,
            _ if self.has_mode(OutputPoints) || self.has_mode(PointMode) => Some(Topology::POINT_LIST),
            _ if self.has_mode(OutputLineStrip) || self.has_mode(Isolines) => Some(Topology::LINE_LIST),
            _ => Some(Topology::TRIANGLE_LIST),
        }
    }

    fn decorate(&mut self, subject: &[Operand], decoration: Decoration, value: usize) {
        let opcode = if subject.len() == 1 { Op::Decorate } else { Op::MemberDecorate };
        let operands =
            [subject, &[Operand::Decoration(decoration), Operand::LiteralBit32(value as u32)]].concat();
        self.module.annotations.push(Instruction::new(opcode, None, None, operands));
    }

    /// `None` if it has no position, or the program uses transform feedback itself.
    pub fn with_feedback(mut self, stage: Stage) -> Option<(Vec<u32>, Outputs)> {
        let (variable, position) = self.position().filter(|_| !self.has_mode(ExecutionMode::Xfb))?;
        let mut attributes =
            vec![Attribute { name: "gl_Position".into(), component: Component::Float, count: 4 }];
        let mut written = vec![variable];
        self.decorate(&position, Decoration::Offset, 0);
        let mut stride = 16;
        let mut others: Vec<_> = self
            .variables(StorageClass::Output)
            .into_iter()
            .filter_map(|(id, kind)| Some((self.located(id)?, id, kind)))
            .collect();
        others.sort();
        for ((_, name), id, kind) in others {
            if let Some((component, count)) =
                self.components(kind).filter(|&(_, count)| stride + 4 * count <= LONGEST_STRIDE)
            {
                self.decorate(&[Operand::IdRef(id)], Decoration::Offset, stride);
                attributes.push(Attribute { name, component, count });
                written.push(id);
                stride += 4 * count;
            }
        }
        for id in written {
            self.decorate(&[Operand::IdRef(id)], Decoration::XfbBuffer, 0);
            self.decorate(&[Operand::IdRef(id)], Decoration::XfbStride, stride);
        }
        let capability = vec![Operand::Capability(spirv::Capability::TransformFeedback)];
        self.module.capabilities.push(Instruction::new(Op::Capability, None, None, capability));
        let mode = vec![Operand::IdRef(self.entry), Operand::ExecutionMode(ExecutionMode::Xfb)];
        self.module.execution_modes.push(Instruction::new(Op::ExecutionMode, None, None, mode));
        Some((self.module.assemble(), Outputs { attributes, topology: self.topology(stage) }))
    }
}

/// A fragment shader for a square of words at `address`, `side` to a row, and one more after them. It adds that last
/// word to its own pixel's. A pixel outside the square counts as one of its last row or column.
pub fn counting_shader(address: u64, side: u32) -> Result<Vec<u32>, rspirv::dr::Error> {
    let mut code = Builder::new();
    code.set_version(1, 5);
    code.capability(spirv::Capability::Shader);
    code.capability(spirv::Capability::PhysicalStorageBufferAddresses);
    code.memory_model(spirv::AddressingModel::PhysicalStorageBuffer64, spirv::MemoryModel::GLSL450);
    let void = code.type_void();
    let boolean = code.type_bool();
    let float = code.type_float(32, None);
    let word = code.type_int(32, 0);
    let four_floats = code.type_vector(float, 4);
    let two_words = code.type_vector(word, 2);
    let words = code.type_runtime_array(word);
    code.decorate(words, Decoration::ArrayStride, [Operand::LiteralBit32(4)]);
    let block = code.type_struct([words]);
    code.decorate(block, Decoration::Block, []);
    code.member_decorate(block, 0, Decoration::Offset, [Operand::LiteralBit32(0)]);
    let [to_block, to_word] =
        [block, word].map(|kind| code.type_pointer(None, StorageClass::PhysicalStorageBuffer, kind));
    let to_input = code.type_pointer(None, StorageClass::Input, four_floats);
    let input = code.variable(to_input, None, StorageClass::Input, None);
    code.decorate(input, Decoration::BuiltIn, [Operand::BuiltIn(BuiltIn::FragCoord)]);
    let [zero, device_scope, row_length, last, weight_place, low, high] =
        [0, spirv::Scope::Device as u32, side, side - 1, side * side, address as u32, (address >> 32) as u32]
            .map(|value| code.constant_bit32(word, value));
    let address = code.constant_composite(two_words, [low, high]);

    let signature = code.type_function(void, []);
    let main = code.begin_function(void, None, spirv::FunctionControl::NONE, signature)?;
    code.begin_block(None)?;
    let coordinates = code.load(four_floats, None, input, None, [])?;
    let mut along = |axis| {
        let exact = code.composite_extract(float, None, coordinates, [axis])?;
        let whole = code.convert_f_to_u(word, None, exact)?;
        let is_inside = code.u_less_than(boolean, None, whole, row_length)?;
        code.select(word, None, is_inside, whole, last)
    };
    let x = along(0)?;
    let y = along(1)?;
    let row = code.i_mul(word, None, y, row_length)?;
    let place = code.i_add(word, None, row, x)?;
    let counts = code.bitcast(to_block, None, address)?;
    let weight = code.access_chain(to_word, None, counts, [zero, weight_place])?;
    let weight =
        code.load(word, None, weight, Some(spirv::MemoryAccess::ALIGNED), [Operand::LiteralBit32(4)])?;
    let count = code.access_chain(to_word, None, counts, [zero, place])?;
    code.atomic_i_add(word, None, count, device_scope, zero, weight)?;
    code.ret()?;
    code.end_function()?;
    code.entry_point(ExecutionModel::Fragment, main, "main", [input]);
    code.execution_mode(main, ExecutionMode::OriginUpperLeft, []);
    Ok(code.module().assemble())
}
