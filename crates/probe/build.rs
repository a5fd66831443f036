fn main() {
    // The probe's own references must not be interposed, and `dlclose` must not unmap live shims.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-Bsymbolic");
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    // A symbol that is missing would otherwise show only when a program fails to start.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,defs");
    println!("cargo::rerun-if-changed=build.rs");
}
