//! Refuses the ways of hiding an `if` or a second statement that clippy has no lint for.

mod sources;

use sources::{crates, rust_files};
use syn::spanned::Spanned;
use syn::visit::{self, Visit};
use syn::{Expr, Pat, Stmt};

/// The line and the remedy of each.
#[derive(Default)]
struct Faults(Vec<(usize, &'static str)>);

impl Faults {
    fn add(&mut self, place: &impl Spanned, remedy: &'static str) {
        self.0.push((place.span().start().line, remedy));
    }
}

fn is_conditional(expression: &Expr) -> bool {
    matches!(expression, Expr::MethodCall(call) if call.method == "then" || call.method == "then_some")
}

fn is_call_of(expression: &Expr, name: &str) -> bool {
    let Expr::Call(call) = expression else { return false };
    matches!(&*call.func, Expr::Path(path) if path.path.segments.last().is_some_and(|last| last.ident == name))
}

impl<'ast> Visit<'ast> for Faults {
    fn visit_stmt(&mut self, statement: &'ast Stmt) {
        if let Stmt::Expr(expression, Some(_)) = statement {
            let unwrapped = if let Expr::Try(tried) = expression { &tried.expr } else { expression };
            let is_transposed = matches!(unwrapped, Expr::MethodCall(call) if call.method == "transpose");
            if is_conditional(unwrapped) || is_transposed {
                self.add(statement, "write `if`");
            }
        }
        visit::visit_stmt(self, statement);
    }

    fn visit_local(&mut self, local: &'ast syn::Local) {
        let pattern = if let Pat::Type(typed) = &local.pat { &typed.pat } else { &local.pat };
        if let (Pat::Tuple(_), Some(init)) = (pattern, &local.init) {
            let is_literal = matches!(*init.expr, Expr::Tuple(_)) && init.diverge.is_none();
            if is_literal || is_call_of(&init.expr, "default") {
                self.add(local, "write a `let` for each");
            }
        }
        visit::visit_local(self, local);
    }

    fn visit_expr(&mut self, expression: &'ast Expr) {
        match expression {
            Expr::Assign(assign)
                if matches!((&*assign.left, &*assign.right), (Expr::Tuple(_), Expr::Tuple(_))) =>
            {
                self.add(expression, "write an assignment for each");
            }
            Expr::Assign(assign)
                if matches!(*assign.left, Expr::Infer(_)) && is_conditional(&assign.right) =>
            {
                self.add(expression, "write `if`");
            }
            Expr::MethodCall(call) if call.method == "extend" && call.args.iter().any(is_conditional) => {
                self.add(expression, "write `if`");
            }
            Expr::Field(field) if matches!(*field.base, Expr::Tuple(_)) => {
                self.add(expression, "write two statements")
            }
            Expr::Index(index)
                if matches!(&*index.expr, Expr::Array(array) if array.elems.len() == 2)
                    && is_call_of(&index.index, "from") =>
            {
                self.add(expression, "write `if`");
            }
            _ => {}
        }
        visit::visit_expr(self, expression);
    }
}

fn faults(source: &str) -> Vec<(usize, &'static str)> {
    let mut faults = Faults::default();
    faults.visit_file(&syn::parse_file(source).unwrap());
    faults.0
}

#[test]
fn each_statement_does_one_plain_thing() {
    let mut found = Vec::new();
    for folder in crates().into_values() {
        for path in rust_files(&folder.join("src")) {
            for (line, remedy) in faults(&std::fs::read_to_string(&path).unwrap()) {
                found.push(format!("{}:{line}: {remedy}", path.display()));
            }
        }
    }
    assert!(found.is_empty(), "{}", found.join("\n"));
}

#[test]
fn each_kind_is_found_and_a_value_is_not() {
    for statement in [
        "ready.then(|| go());",
        "ready.then_some(())?;",
        "path.map(remove).transpose()?;",
        "_ = ready.then(|| go());",
        "list.extend(ready.then_some(1));",
        "let (a, b) = (1, 2);",
        "let (a, b): (u8, u8) = Default::default();",
        "(a, b) = (1, 2);",
        "let end = (ends.len(), ends.push(0)).0;",
        "let rule = [Drop, Keep][usize::from(ready)];",
    ] {
        assert_eq!(faults(&format!("fn f() {{ {statement} }}")).len(), 1, "{statement}");
    }
    assert_eq!(faults("fn f() { let (a, b) = pair(); let c = ready.then(|| a + b); }"), []);
}
