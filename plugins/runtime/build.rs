fn main() {
    // Sends QuickJS's calls of this function through `src/regexp.rs`.
    println!("cargo::rustc-link-arg=--wrap=lre_compile");
    println!("cargo::rerun-if-changed=build.rs");
}
