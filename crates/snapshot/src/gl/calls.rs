//! The calls of a snapshot, and the names in them.

use crate::{SOME_ADDRESS, Sink};
use alloc::vec::Vec;
use framelight_api::{Kind, Scalar, added};

/// A program may have generated names that it has yet to use, which no question reveals.
const SPARE_NAMES: u32 = 1024;

pub struct Calls<'a>(pub &'a mut dyn Sink);

/// The same bytes as `values` has in memory.
pub fn bytes_of<const N: usize, T: Copy>(values: &[T], to_bytes: fn(T) -> [u8; N]) -> Vec<u8> {
    values.iter().flat_map(|&value| to_bytes(value)).collect()
}

impl Calls<'_> {
    /// For a function of the table whose last parameter may be a pointer, to `data` if that is given.
    pub fn add_words(&mut self, name: &str, words: &[u64], data: Option<&[u8]>) {
        let Some(function) = framelight_api::find(name.as_bytes()) else { return };
        let Some(data) = data else { return self.0.add(function, words, &[]) };
        self.0.add(function, &[words, &[SOME_ADDRESS]].concat(), &[(words.len(), data)]);
    }

    pub fn add(&mut self, name: &str, arguments: &[u32]) {
        self.add_words(name, &widened(arguments), None);
    }

    /// With a pointer after the arguments, which is null if there is no data.
    pub fn add_with(&mut self, name: &str, arguments: &[u32], data: Option<&[u8]>) {
        match data {
            Some(_) => self.add_words(name, &widened(arguments), data),
            None => self.add_words(name, &[&widened(arguments)[..], &[0]].concat(), None),
        }
    }

    /// The parameters after `leading` take `values` in turn, each as the integer or the float that suits it.
    pub fn add_converted(&mut self, name: &str, leading: &[u32], values: &[(u32, f32)]) {
        let Some(function) = framelight_api::named(name) else { return };
        let mut words = widened(leading);
        for (param, &(integer, float)) in function.params[leading.len()..].iter().zip(values) {
            words.push(match param.kind {
                Kind::Value(value) if value.scalar == Scalar::F32 => float.to_bits().into(),
                Kind::Value(value) if value.scalar == Scalar::F64 => f64::from(float).to_bits(),
                _ => integer.into(),
            });
        }
        self.add_words(name, &words, None);
    }

    /// Says that objects of a kind, such as `GL_TEXTURE`, have these names.
    pub fn add_names(&mut self, kind: u32, names: &[u32]) {
        let count = names.last().unwrap_or(&0) + SPARE_NAMES;
        self.0.add(added::NAMES, &[kind.into(), count.into()], &[]);
    }

    pub fn add_location(&mut self, program: u32, interface: u32, index: u32, name: &str) {
        let words = [program.into(), interface.into(), index.into(), SOME_ADDRESS];
        self.0.add(added::LOCATION, &words, &[(3, name.as_bytes())]);
    }

    pub fn add_missing(&mut self, what: &str) {
        self.0.add(added::MISSING, &[SOME_ADDRESS], &[(0, what.as_bytes())]);
    }
}

/// A name that a snapshot generates, and that none of these objects has.
pub fn spare_name(names: &[u32]) -> u32 {
    names.last().unwrap_or(&0) + SPARE_NAMES / 2
}

pub fn widened(numbers: &[u32]) -> Vec<u64> {
    numbers.iter().copied().map(u64::from).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_function_that_a_snapshot_names_is_in_the_registry() {
        let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/src/gl");
        let mut names = 0;
        for file in std::fs::read_dir(folder).unwrap() {
            let source = std::fs::read_to_string(file.unwrap().path()).unwrap();
            for text in source.split('"').filter(|text| text.starts_with("gl") && text.len() > 2) {
                if text.chars().all(char::is_alphanumeric) {
                    assert!(framelight_api::named(text).is_some(), "{text} is misspelt");
                    names += 1;
                }
            }
        }
        assert!(names > 200);
    }
}
