//! Finds in SPIR-V how the uniform blocks, the storage blocks and the push constants are laid out.

use super::descriptors::name_of;
use super::pipeline::Stage;
use super::shaders::mentioned_ids;
use crate::state::Settings;
use crate::state::members::{Layout, Member, Numbers, Scalar, after};
use rspirv::dr::{Instruction, Module, Operand};
use rspirv::spirv::{Decoration, Op, StorageClass};
use rustc_hash::FxHashMap;

/// What stands for the name of a descriptor, for the block that has none.
pub const PUSH_CONSTANTS: &str = "push constants";
/// Types are followed this deep. Only a damaged module has one that contains itself.
const MOST_DEPTH: usize = 32;

/// An id, or one member of the structure that has the id.
type Subject = (u32, Option<u32>);

/// What a module says about its types and variables.
#[derive(Default)]
struct Declarations<'a> {
    globals: FxHashMap<u32, &'a Instruction>,
    names: FxHashMap<Subject, &'a str>,
    /// Each with its number, or 0 if it takes none.
    decorations: FxHashMap<(Subject, Decoration), u32>,
}

/// What a name or a decoration is of, and the operands that follow.
fn split_subject(instruction: &Instruction) -> Option<(Subject, &[Operand])> {
    match &instruction.operands[..] {
        [Operand::IdRef(id), Operand::LiteralBit32(member), rest @ ..] => Some(((*id, Some(*member)), rest)),
        [Operand::IdRef(id), rest @ ..] => Some(((*id, None), rest)),
        _ => None,
    }
}

fn first_number(operands: &[Operand]) -> Option<u32> {
    if let [Operand::LiteralBit32(number), ..] = operands { Some(*number) } else { None }
}

impl<'a> Declarations<'a> {
    fn of(module: &'a Module) -> Self {
        let globals =
            module.types_global_values.iter().filter_map(|own| Some((own.result_id?, own))).collect();
        let mut found = Self { globals, ..Self::default() };
        for (subject, rest) in module.debug_names.iter().chain(&module.annotations).filter_map(split_subject)
        {
            match rest {
                [Operand::LiteralString(name)] if !name.is_empty() => {
                    found.names.insert(subject, name);
                }
                [Operand::Decoration(decoration), values @ ..] => {
                    found.decorations.insert((subject, *decoration), first_number(values).unwrap_or(0));
                }
                _ => {}
            }
        }
        found
    }

    fn decoration(&self, subject: Subject, decoration: Decoration) -> Option<u32> {
        self.decorations.get(&(subject, decoration)).copied()
    }

    /// The type that a pointer, an array, a vector or a matrix is of.
    fn inner(&self, kind: &Instruction) -> Option<&'a Instruction> {
        self.globals.get(&kind.operands.iter().find_map(Operand::id_ref_any)?).copied()
    }

    fn scalar(&self, kind: &Instruction) -> Option<Numbers> {
        let scalar = match (kind.class.opcode, kind.operands.get(1)) {
            (Op::TypePointer, _) => return Some(Numbers::single(Scalar::Address, 8)),
            (Op::TypeFloat, _) => Scalar::Float,
            (Op::TypeInt, Some(Operand::LiteralBit32(0))) => Scalar::Unsigned,
            (Op::TypeInt, _) => Scalar::Signed,
            _ => return None,
        };
        let bits = first_number(&kind.operands).filter(|bits| [8, 16, 32, 64].contains(bits))?;
        Some(Numbers::single(scalar, bits as usize / 8))
    }

    /// `member` is the one that has the type, whose decorations say how a matrix lies.
    fn layout(&self, kind: &Instruction, member: Subject, depth: usize) -> Option<Layout> {
        if depth > MOST_DEPTH {
            return None;
        }
        let side = |kind: &Instruction| Some(first_number(kind.operands.get(1..)?)?.min(16) as usize);
        let vector = |kind| Some(Numbers { rows: side(kind)?, ..self.scalar(self.inner(kind)?)? });
        Some(match kind.class.opcode {
            Op::TypeStruct => Layout::Structure(self.members(kind, depth)),
            Op::TypeArray | Op::TypeRuntimeArray => {
                let length = kind.operands.get(1).and_then(|id| self.globals.get(&id.id_ref_any()?));
                Layout::Array {
                    element: self.layout(self.inner(kind)?, member, depth + 1)?.into(),
                    count: length
                        .and_then(|length| first_number(&length.operands))
                        .map(|count| count as usize),
                    stride: self.decoration((kind.result_id?, None), Decoration::ArrayStride)? as usize,
                }
            }
            Op::TypeMatrix => Layout::Numbers(Numbers {
                columns: side(kind)?,
                matrix_stride: self.decoration(member, Decoration::MatrixStride)? as usize,
                is_row_major: self.decoration(member, Decoration::RowMajor).is_some(),
                ..vector(self.inner(kind)?)?
            }),
            Op::TypeVector => Layout::Numbers(vector(kind)?),
            _ => Layout::Numbers(self.scalar(kind)?),
        })
    }

    fn members(&self, structure: &Instruction, depth: usize) -> Vec<Member> {
        let member = |(index, kind): (u32, &Operand)| {
            let subject = (structure.result_id?, Some(index));
            Some(Member {
                name: self.names.get(&subject).map_or_else(|| index.to_string(), |&name| name.into()),
                offset: self.decoration(subject, Decoration::Offset)? as usize,
                layout: self.layout(self.globals.get(&kind.id_ref_any()?)?, subject, depth + 1)?,
            })
        };
        (0..).zip(&structure.operands).filter_map(member).collect()
    }

    /// `None` for anything but the variable of a block.
    fn block(&self, variable: &Instruction, stage: &Stage) -> Option<Block> {
        let subject = (variable.result_id?, None);
        let descriptor = match variable.operands.first().filter(|_| variable.class.opcode == Op::Variable)? {
            Operand::StorageClass(StorageClass::PushConstant) => PUSH_CONSTANTS.into(),
            Operand::StorageClass(StorageClass::Uniform | StorageClass::StorageBuffer) => {
                let set = self.decoration(subject, Decoration::DescriptorSet).unwrap_or(0);
                name_of((set, self.decoration(subject, Decoration::Binding)?))
            }
            _ => return None,
        };
        let mut kind = self.inner(self.globals.get(&variable.result_type?)?)?;
        if kind.class.opcode != Op::TypeStruct {
            // It is an array of blocks, each with a descriptor of its own.
            kind = self.inner(kind)?;
        }
        let has_names = self.names.contains_key(&(kind.result_id?, Some(0)));
        let name = match self.names.get(&subject) {
            Some(&name) => name.into(),
            None if has_names => String::new(),
            None => format!("({descriptor})"),
        };
        Some(Block { descriptor, stage: stage.name.clone(), name, members: self.members(kind, 0) })
    }
}

struct Block {
    /// Such as `set 0, binding 1`.
    descriptor: String,
    stage: String,
    /// It is empty if the shader uses the members by their own names.
    name: String,
    members: Vec<Member>,
}

impl Block {
    /// Whether the two would give one name to different memory, as the blocks of two stages may.
    fn clashes_with(&self, other: &Self) -> bool {
        let clash = |own: &Member, their: &Member| {
            own.name == their.name && (self.descriptor != other.descriptor || own.offset != their.offset)
        };
        self.name == other.name
            && self.members.iter().any(|own| other.members.iter().any(|their| clash(own, their)))
    }

    /// The index of an element, such as `[2]`, or nothing. It is `None` if the descriptor is not this block's.
    fn element<'a>(&self, descriptor: &'a str) -> Option<&'a str> {
        let rest = descriptor.strip_prefix(&self.descriptor)?;
        if rest.strip_prefix(" of ") == Some(&self.stage) {
            return Some("");
        }
        (rest.is_empty() || rest.starts_with('[')).then_some(rest)
    }
}

/// The blocks that a pipeline's shaders use.
pub struct Blocks(Vec<Block>);

impl Blocks {
    pub fn of(stages: &[Stage]) -> Self {
        let mut blocks: Vec<Block> = Vec::new();
        for stage in stages {
            let Ok(module) = rspirv::dr::load_bytes(&stage.code) else { continue };
            let declarations = Declarations::of(&module);
            let mentioned = mentioned_ids(&module);
            let used = module
                .types_global_values
                .iter()
                .filter(|own| own.result_id.is_some_and(|id| mentioned.contains(&id)));
            for mut block in used.filter_map(|variable| declarations.block(variable, stage)) {
                if blocks.iter().any(|earlier| earlier.clashes_with(&block)) {
                    block.name = format!("({} of {})", block.descriptor, block.stage);
                }
                blocks.push(block);
            }
        }
        Self(blocks)
    }

    /// Adds the members of the blocks that read a descriptor, whose buffer holds `memory`.
    pub fn list(&self, descriptor: &str, memory: &[u8], uniforms: &mut Settings) {
        for block in &self.0 {
            let Some(element) = block.element(descriptor) else { continue };
            for member in &block.members {
                let name = match block.name.as_str() {
                    "" => member.name.clone(),
                    block => format!("{block}{element}.{}", member.name),
                };
                member.layout.list(&name, after(memory, member.offset), uniforms);
            }
        }
    }
}
