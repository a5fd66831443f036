//! The replayer's own calls of the current context, by name. A call that the context lacks only fails.

use crate::callers::{MOST_WORDS, caller};
use framelight_api::{FUNCTIONS, Kind, Meaning, gl};
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char};

/// No state has more values than this.
const MOST_VALUES: usize = 4096;
const UNWRITTEN: u32 = 0xdead_c0de;

pub struct Gl {
    find: Box<dyn Fn(&CStr) -> usize>,
    /// By name: its number and its address.
    found: RefCell<FxHashMap<&'static str, (usize, usize)>>,
    answer: RefCell<Box<[u32; MOST_VALUES]>>,
}

impl Gl {
    pub fn new(find: impl Fn(&CStr) -> usize + 'static) -> Self {
        Self {
            find: Box::new(find),
            found: RefCell::default(),
            answer: Box::new([UNWRITTEN; MOST_VALUES]).into(),
        }
    }

    pub fn address(&self, name: &str) -> usize {
        CString::new(name).map_or(0, |name| (self.find)(&name))
    }

    fn function(&self, name: &'static str) -> (usize, usize) {
        let find =
            || (framelight_api::find(name.as_bytes()).expect("the name is spelt right"), self.address(name));
        *self.found.borrow_mut().entry(name).or_insert_with(find)
    }

    /// # Safety
    /// Each pointer among the arguments is valid for what the function does with it.
    pub unsafe fn call(&self, name: &'static str, arguments: &[u64]) -> u64 {
        let ((number, address), mut words) = (self.function(name), [0; MOST_WORDS]);
        assert_eq!(arguments.len(), FUNCTIONS[number].params.len(), "{name}");
        words[..arguments.len()].copy_from_slice(arguments);
        // SAFETY: the caller is the function's own, and the rest is this function's contract.
        if address == 0 { 0 } else { unsafe { caller(number)(address, &words) } }
    }

    /// Calls a function that takes only integers.
    pub fn run(&self, name: &'static str, arguments: &[u32]) -> u64 {
        let is_number = |kind| matches!(kind, Kind::Value(value) if !matches!(value.meaning, Meaning::Address | Meaning::Answer));
        assert!(FUNCTIONS[self.function(name).0].params.iter().all(|param| is_number(param.kind)), "{name}");
        // SAFETY: it takes no pointer.
        unsafe { self.call(name, &widened(arguments)) }
    }

    /// Clears the errors, and returns whether there were any.
    pub fn has_failed(&self) -> bool {
        (0..16).take_while(|_| self.run("glGetError", &[]) != 0).count() > 0
    }

    /// Calls a function that takes integers and then a place for a few values of 32 bits, or one of 64.
    pub fn words(&self, name: &'static str, arguments: &[u32]) -> Option<Vec<u32>> {
        let mut answer = self.answer.borrow_mut();
        let mut all = widened(arguments);
        all.push(answer.as_mut_ptr() as u64);
        // SAFETY: the one pointer has more room than any state needs. An error writes nothing.
        unsafe { self.call(name, &all) };
        let count = answer.iter().position(|&word| word == UNWRITTEN).unwrap_or(MOST_VALUES);
        let words = answer[..count].to_vec();
        answer[..MOST_VALUES.min(count + 16)].fill(UNWRITTEN);
        (count > 0).then_some(words)
    }

    pub fn word(&self, name: &'static str, arguments: &[u32]) -> Option<u32> {
        Some(self.words(name, arguments)?[0])
    }

    pub fn wide(&self, name: &'static str, arguments: &[u32]) -> Option<u64> {
        let words = self.words(name, arguments)?;
        Some(u64::from(*words.get(1)?) << 32 | u64::from(words[0]))
    }

    /// It is 0 if the context has no such state.
    pub fn number(&self, state: u32) -> u32 {
        self.word("glGetIntegerv", &[state]).unwrap_or(0)
    }

    pub fn string(&self, name: u32) -> Option<String> {
        let text = self.run("glGetString", &[name]) as *const c_char;
        // SAFETY: it is null or a C string of the driver's.
        (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned())
    }

    pub fn is_es(&self) -> bool {
        self.string(gl::VERSION).is_some_and(|version| version.starts_with("OpenGL ES"))
    }
}

pub fn widened(arguments: &[u32]) -> Vec<u64> {
    arguments.iter().map(|&argument| argument.into()).collect()
}
