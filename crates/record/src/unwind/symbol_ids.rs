//! Gives symbols their ids, and tells each new symbol once.

use framelight_capture::Symbol;
use std::collections::HashMap;

/// Takes a new symbol, or a better description of one that it has had before.
pub type Tell<'a> = &'a mut dyn FnMut(Symbol);

#[derive(Default)]
pub struct SymbolIds {
    count: u32,
    shared: HashMap<Symbol, u32>,
}

impl SymbolIds {
    /// The id that all equal symbols have.
    pub fn shared(&mut self, symbol: Symbol, tell: Tell) -> u32 {
        if let Some(&id) = self.shared.get(&symbol) {
            return id;
        }
        let id = self.own(symbol.clone(), tell);
        self.shared.insert(symbol, id);
        id
    }

    /// A new id, for a symbol that may be told again with a name.
    pub fn own(&mut self, symbol: Symbol, tell: Tell) -> u32 {
        let id = self.count;
        self.count += 1;
        tell(Symbol { id, ..symbol });
        id
    }
}
