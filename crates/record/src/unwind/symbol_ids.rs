//! Gives symbols their ids, and emits each new symbol once.

use framelight_capture::Symbol;
use std::collections::HashMap;

/// Takes a new symbol, or a better description of one that it has had before.
pub type SymbolSink<'a> = &'a mut dyn FnMut(Symbol);

#[derive(Default)]
pub struct SymbolIds {
    count: u32,
    shared: HashMap<Symbol, u32>,
}

impl SymbolIds {
    /// Returns the id that all equal symbols have.
    pub fn shared(&mut self, symbol: Symbol, emit: SymbolSink) -> u32 {
        if let Some(&id) = self.shared.get(&symbol) {
            return id;
        }
        let id = self.unique(symbol.clone(), emit);
        self.shared.insert(symbol, id);
        id
    }

    /// Returns a new id, for a symbol that may be emitted again once it has a name.
    pub fn unique(&mut self, symbol: Symbol, emit: SymbolSink) -> u32 {
        let id = self.count;
        self.count += 1;
        emit(Symbol { id, ..symbol });
        id
    }
}
