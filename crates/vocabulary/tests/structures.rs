//! Sends every structure of the registry through the probe's encoder, a capture file and the reader, and
//! through the decoder of a replay.
//!
//! Each is built in made-up memory from the table, with seeded random values, and a text of what it holds is
//! written at the same time. The tree that is read back must give the same text.

use framelight_api::structures::{Arrangement, Condition, Element, Field, Length, Member, Path, Step};
use framelight_api::{STRUCTURES, StructureId};
use framelight_capture::{
    self as capture, ApiName, Capture, Form, Node, Param, Row, Scalar, Signature, ThreadId, ThreadWriter,
    Vocabulary, Writer,
};
use framelight_structures::decoder::{AsRecorded, Decoder, Error};
use framelight_structures::native::bytes_at;
use framelight_structures::{Encoder, Limits, Moment, Program, Sink, Subpass};
use framelight_vocabulary::ApiVocabulary;
use framelight_wire::attachment::{Attachment, UNKNOWN};
use framelight_wire::structure::Mark;
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use std::collections::BTreeSet;

/// As many as the union with the most choices has.
const VARIANTS: usize = 16;
const COUNT: u64 = 2;
const WILD: u64 = 0xdead_0000_0000;

/// A block's address is its place, plus one, in the upper half of a word.
#[derive(Default)]
struct Memory(Vec<Vec<u8>>);

impl Memory {
    fn hold(&mut self, bytes: Vec<u8>) -> u64 {
        self.0.push(bytes);
        (self.0.len() as u64) << 32
    }

    /// It panics at an address that was never given out.
    fn from(&self, address: u64) -> &[u8] {
        &self.0[(address >> 32) as usize - 1][address as u32 as usize..]
    }
}

impl Program for Memory {
    fn bytes(&self, address: u64, len: usize) -> Option<&[u8]> {
        Some(&self.from(address)[..len])
    }

    fn text(&self, address: u64, _: usize) -> Option<&[u8]> {
        self.from(address).split(|&byte| byte == 0).next()
    }

    fn is_secondary(&self) -> bool {
        true
    }

    fn subpass(&self, _: u64, _: u32) -> Subpass {
        Subpass::default()
    }
}

#[derive(Default)]
struct Bytes(Vec<u8>);

impl Sink for Bytes {
    fn put(&mut self, bytes: &[u8]) {
        self.0.extend(bytes);
    }

    fn written(&self) -> usize {
        self.0.len()
    }
}

fn set(bytes: &mut [u8], field: Field, value: u64) {
    bytes[field.offset.into()..][..field.bytes.into()]
        .copy_from_slice(&value.to_le_bytes()[..field.bytes.into()]);
}

fn set_pointer(bytes: &mut [u8], address: u64) {
    set(bytes, Field { offset: 0, bytes: 8 }, address);
}

struct Builder {
    memory: Memory,
    random: TestRng,
    variant: usize,
}

impl Builder {
    fn noise(&mut self, len: usize) -> Vec<u8> {
        let mut bytes = vec![0; len];
        self.random.fill_bytes(&mut bytes);
        bytes
    }

    /// Gives sense to the counts, selectors and switches that a member depends on.
    fn prepare(&self, member: &Member, parent: &mut [u8]) {
        for step in member.path.steps {
            match (*step, member.path.element) {
                (
                    Step::List(Length::Of(count) | Length::SampleWords(count))
                    | Step::Data(Length::Of(count)),
                    _,
                )
                | (Step::Filled { count, .. }, _) => set(parent, count, COUNT),
                (Step::If(Condition::OneOf(field, values)), _)
                    if self.variant % 3 <= usize::from(member.offset / 8 % 3) =>
                {
                    set(parent, field, values[self.variant % values.len()].into());
                }
                (Step::Selected(selector), Element::Structure(union)) => {
                    let Arrangement::Choice(choices) = union.structure().arrangement else {
                        panic!("{union:?}")
                    };
                    assert!(choices.len() <= VARIANTS);
                    set(parent, selector, choices[self.variant % choices.len()].0.into());
                }
                _ => {}
            }
        }
    }

    /// Fills the pointers of a structure whose bytes are noise, and returns its text.
    fn structure(&mut self, id: StructureId, bytes: &mut [u8]) -> String {
        let structure = id.structure();
        if let Arrangement::Chainable(structure_type) = structure.arrangement {
            set(bytes, Field { offset: 0, bytes: 4 }, structure_type.into());
        }
        for member in structure.members {
            self.prepare(member, bytes);
        }
        let parent = bytes.to_vec();
        let mut members = Vec::new();
        for member in structure.members {
            let own = &mut bytes[member.offset.into()..];
            // A pipeline's rules have tests of their own, so here it has none of its parts.
            let text = if id == StructureId::VkGraphicsPipelineCreateInfo && member.name.starts_with('p') {
                set_pointer(own, 0);
                if member.name == "pNext" { "[]" } else { "null" }.into()
            } else {
                self.value(member.path, own, &parent)
            };
            members.push(format!("{}={text}", member.name));
        }
        format!("{}({})", structure.name, members.join(" "))
    }

    fn items(&mut self, item: Path, bytes: &mut [u8], count: usize, parent: &[u8]) -> String {
        let items = (0..count).map(|index| self.value(item, &mut bytes[index * item.bytes()..], parent));
        format!("[{}]", items.collect::<Vec<_>>().join(" "))
    }

    fn value(&mut self, path: Path, bytes: &mut [u8], parent: &[u8]) -> String {
        let Some((step, rest)) = path.split() else {
            return match path.element {
                Element::Value(value) => format!("{:?}", &bytes[..value.scalar.bytes()]),
                Element::Structure(id) => self.structure(id, bytes),
                Element::None => panic!("it leads to nothing"),
            };
        };
        match step {
            Step::Array(count) => self.items(rest, bytes, count.into(), parent),
            Step::Filled { .. } => self.items(rest, bytes, COUNT as usize, parent),
            Step::Chars(_) => {
                bytes[..3].copy_from_slice(b"ab\0");
                "ab".into()
            }
            Step::Bits { shift, width } => {
                let word = u64::from(u32::from_le_bytes(*bytes.first_chunk().unwrap()));
                format!("{:?}", (((word >> shift) % (1 << width)) as u32).to_le_bytes())
            }
            Step::Selected(selector) => {
                let Element::Structure(union) = path.element else { panic!("it is no union") };
                let Arrangement::Choice(choices) = union.structure().arrangement else { panic!("{union:?}") };
                let (_, place) =
                    choices.iter().find(|(value, _)| selector.read(parent) == Some((*value).into())).unwrap();
                let member = &union.structure().members[usize::from(*place)];
                format!("{union:?}({}={})", member.name, self.value(member.path, bytes, parent))
            }
            Step::Chain => {
                set_pointer(bytes, 0);
                "[]".into()
            }
            Step::If(condition) if !holds(condition, parent) => {
                set_pointer(bytes, WILD);
                format!("{WILD:#x}")
            }
            Step::If(_) | Step::Filling => self.value(rest, bytes, parent),
            _ => {
                let (target, text) = self.target(step, rest, parent);
                set_pointer(bytes, self.memory.hold(target));
                text
            }
        }
    }

    /// The bytes and the text of what a pointer leads to.
    fn target(&mut self, step: Step, item: Path, parent: &[u8]) -> (Vec<u8>, String) {
        let count = match step {
            Step::Text => return (b"text\0".to_vec(), "text".into()),
            Step::Pointer | Step::List(Length::SampleWords(_)) => 1,
            Step::List(Length::Fixed(count)) => count.into(),
            _ => COUNT as usize,
        };
        let mut bytes = self.noise(count * item.bytes().max(1));
        let text = match step {
            Step::Data(_) => format!("{bytes:?}"),
            Step::Pointer => self.value(item, &mut bytes, parent),
            _ => self.items(item, &mut bytes, count, parent),
        };
        (bytes, text)
    }
}

fn holds(condition: Condition, parent: &[u8]) -> bool {
    match condition {
        Condition::OneOf(field, values) => {
            values.iter().any(|&value| field.read(parent) == Some(value.into()))
        }
        Condition::NotZero(field) => field.read(parent) != Some(0),
        Condition::HasBit(field, bit) => field.read(parent).unwrap() as u32 & bit == bit,
        Condition::LacksBit(field, bit) => field.read(parent).unwrap() as u32 & bit == 0,
        Condition::Static(_) | Condition::PipelineHas(_) | Condition::Secondary => true,
    }
}

/// The same text, of a tree. `width` is how many bytes its numbers have.
fn text(node: &Node, width: usize, seen: &mut BTreeSet<String>) -> String {
    match node {
        Node::Null => "null".into(),
        Node::NotFollowed(address) => format!("{address:#x}"),
        Node::Number { number, .. } => format!("{:?}", &number.word().to_le_bytes()[..width]),
        Node::Text(own) => String::from_utf8_lossy(own).into(),
        Node::Data { kept, .. } => format!("{kept:?}"),
        Node::List(items) | Node::Chain(items) => {
            format!("[{}]", items.iter().map(|item| text(item, width, seen)).collect::<Vec<_>>().join(" "))
        }
        Node::Structure { name, members } => {
            seen.insert((*name).to_owned());
            let structure = &STRUCTURES[STRUCTURES.binary_search_by_key(name, |known| known.name).unwrap()];
            let mut texts = Vec::new();
            for (own, node) in members {
                let member = structure.members.iter().find(|member| member.name == *own).unwrap();
                let width =
                    if let Element::Value(value) = member.path.element { value.scalar.bytes() } else { 0 };
                if *own == "sType" && matches!(structure.arrangement, Arrangement::Chainable(_)) {
                    assert!(node.name().is_some_and(|name| name.starts_with("VK_STRUCTURE_TYPE_")), "{name}");
                }
                texts.push(format!("{own}={}", text(node, width, seen)));
            }
            format!("{name}({})", texts.join(" "))
        }
        Node::Counted(_) | Node::UnknownLink(_) => panic!("{node:?}"),
    }
}

/// Function N takes a pointer to structure N, and the last one takes a chain.
struct OneFunctionEach(ApiVocabulary);

const CHAIN_FUNCTION: u16 = STRUCTURES.len() as u16;

impl Vocabulary for OneFunctionEach {
    fn signature(&mut self, number: u16) -> Option<Signature> {
        let is_chain = number == CHAIN_FUNCTION;
        let target = capture::Member {
            name: String::new(),
            steps: vec![if is_chain { capture::MemberStep::Chain } else { capture::MemberStep::Pointer }],
            scalar: None,
            meaning: capture::Meaning::Number,
            structure: Some(number).filter(|_| !is_chain),
        };
        let param = Param { target: Some(target.into()), ..Param::plain("p", Scalar::U64, Form::Structure) };
        Some(Signature {
            name: format!("f{number}"),
            api: ApiName::Vulkan,
            params: vec![param],
            result: None,
        })
    }

    fn value_name(&self, group: &str, key: u64) -> Option<String> {
        self.0.value_name(group, key)
    }

    fn structure(&mut self, id: capture::StructureId) -> Option<capture::Structure> {
        self.0.structure(id)
    }

    fn structure_of_type(&self, structure_type: u32) -> Option<capture::StructureId> {
        self.0.structure_of_type(structure_type)
    }
}

/// A function's number, an encoding, and the text that it must give.
type Case = (u16, Vec<u8>, String);

fn case(id: StructureId, variant: usize, as_link: bool) -> Case {
    let random = TestRng::from_seed(
        RngAlgorithm::XorShift,
        &[[variant as u8 + 1; 14].as_slice(), &(id as u16).to_le_bytes()].concat(),
    );
    let mut builder = Builder { memory: Memory::default(), random, variant };
    let mut bytes = builder.noise(id.structure().bytes.into());
    let text = builder.structure(id, &mut bytes);
    let address = builder.memory.hold(bytes);
    let steps: &[Step] = if as_link { &[Step::Chain] } else { &[Step::Pointer] };
    let mut encoding = Bytes::default();
    let encoder = Encoder::new(&builder.memory, &mut encoding, Limits::ORDINARY, Moment::AfterCall);
    encoder.parameter(Path { steps, element: Element::Structure(id) }, &address.to_le_bytes(), 0);
    if as_link { (CHAIN_FUNCTION, encoding.0, format!("[{text}]")) } else { (id as u16, encoding.0, text) }
}

fn cases() -> Vec<Case> {
    let mut cases = Vec::new();
    // A union that needs a selector is tried inside the structures that have it.
    for structure in
        STRUCTURES.iter().filter(|structure| !matches!(structure.arrangement, Arrangement::Choice(_)))
    {
        let mut steps = structure.members.iter().flat_map(|member| member.path.steps);
        let has_variants = steps.any(|step| matches!(step, Step::Selected(_) | Step::If(_)));
        for variant in 0..if has_variants { VARIANTS } else { 1 } {
            cases.push(case(structure.id, variant, false));
        }
        if let Arrangement::Chainable(structure_type) = structure.arrangement {
            assert_eq!(StructureId::of_type(structure_type), Some(structure.id));
            cases.push(case(structure.id, 0, true));
        }
    }
    cases
}

/// Writes a call for each case, and passes each call's tree to `look`.
fn write_and_read(cases: &[Case], mut look: impl FnMut(&Case, Option<Node>)) {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut writer =
        Writer::new(file.as_file(), Box::new(OneFunctionEach(ApiVocabulary::default()))).unwrap();
    let mut thread = ThreadWriter::new(ThreadId { pid: 1, tid: 1 });
    for (time, (number, encoding, _)) in (0..).zip(cases) {
        let function = writer.function(*number).unwrap();
        let header = Attachment::header(encoding.len() as u64, encoding.len() as u32);
        let inputs = [&[1; 8], &header[..], encoding].concat();
        writer.call(&mut thread, function, time, time, Row { inputs: &inputs, outputs: &[] });
    }
    writer.finish().unwrap();

    let capture = Capture::open(file.path()).unwrap();
    let mut unread = cases.iter();
    for block in capture.blocks() {
        for call in block.calls(capture.names()) {
            look(unread.next().unwrap(), capture.names().tree(&call.named("p").unwrap()));
        }
    }
    assert!(unread.next().is_none());
}

#[test]
fn every_structure_comes_back_as_it_was_alone_and_in_a_chain() {
    let mut seen = BTreeSet::new();
    write_and_read(&cases(), |(_, _, expected), tree| {
        assert_eq!(tree.map(|tree| text(&tree, 0, &mut seen)).as_ref(), Some(expected));
    });
    let unseen: Vec<_> =
        STRUCTURES.iter().map(|structure| structure.name).filter(|name| !seen.contains(*name)).collect();
    assert_eq!(unseen, [""; 0]);
    assert!(seen.len() > 1400);
}

#[test]
fn an_encoding_that_is_cut_gives_no_tree_and_one_that_is_changed_gives_no_panic() {
    let mut random = TestRng::from_seed(RngAlgorithm::XorShift, &[7; 16]);
    let mut cut = cases();
    let mut changed = cut.clone();
    for (_, encoding, _) in &mut cut {
        encoding.truncate(random.next_u32() as usize % encoding.len());
    }
    write_and_read(&cut, |case, tree| assert_eq!(tree, None, "{case:?}"));

    for (_, encoding, _) in &mut changed {
        let place = random.next_u32() as usize % encoding.len();
        encoding[place] = random.next_u32() as u8 % 8;
    }
    let mut refused = 0;
    write_and_read(&changed, |_, tree| refused += usize::from(tree.is_none()));
    assert!(refused > 0 && refused < changed.len());
}

/// What the decoder has built.
struct Decoded;

impl Program for Decoded {
    fn bytes(&self, address: u64, len: usize) -> Option<&[u8]> {
        // SAFETY: the decoder promises that its pointers lead to as much as their counts say.
        Some(unsafe { bytes_at(address, len as u64) })
    }

    fn text(&self, address: u64, _: usize) -> Option<&[u8]> {
        // SAFETY: the same.
        Some(unsafe { std::ffi::CStr::from_ptr(address as *const _) }.to_bytes())
    }

    fn is_secondary(&self) -> bool {
        true
    }

    fn subpass(&self, _: u64, _: u32) -> Subpass {
        Subpass::default()
    }
}

/// Decodes a chain as that of a call of `vkCreateFence`, and encodes what comes of it.
fn encoded_again(decoder: &mut Decoder, chain: &[u8]) -> Result<Vec<u8>, Error> {
    const FENCE_INFO: u32 = 8;
    let info =
        [&[Mark::Items as u8][..], &1u32.to_le_bytes(), &FENCE_INFO.to_le_bytes(), chain, &[0; 4]].concat();
    let header = Attachment::header(info.len() as u64, info.len() as u32);
    let inputs = [&[1u64, 1, 0, 0].map(u64::to_le_bytes).concat(), &header[..], &info, &UNKNOWN].concat();
    decoder.decode(framelight_api::named("vkCreateFence").unwrap(), &inputs, &[], &mut AsRecorded)?;
    let mut encoding = Bytes::default();
    let next = Decoded.bytes(decoder.words[1] + 8, 8).unwrap();
    let path = Path { steps: &[Step::Chain], element: Element::None };
    Encoder::new(&Decoded, &mut encoding, Limits::ORDINARY, Moment::AfterCall).parameter(path, next, 0);
    Ok(encoding.0)
}

#[test]
fn every_link_is_decoded_to_what_was_encoded_and_a_changed_one_has_no_wild_pointer() {
    let mut random = TestRng::from_seed(RngAlgorithm::XorShift, &[9; 16]);
    let decoder = &mut Decoder::default();
    let mut refused = 0;
    for (_, mut chain, text) in cases().into_iter().filter(|(function, ..)| *function == CHAIN_FUNCTION) {
        let again = encoded_again(decoder, &chain);
        // A pointer that was not followed comes back as null.
        assert!(
            again.as_ref() == Ok(&chain) || again.is_ok() && text.contains(&format!("{WILD:#x}")),
            "{text}: {again:?}"
        );
        let place = random.next_u32() as usize % chain.len();
        chain[place] = random.next_u32() as u8 % 8;
        refused += usize::from(encoded_again(decoder, &chain).is_err());
    }
    assert!(refused > 100, "{refused}");
}
