//! How to get the servers that people use most.

const INSTALLS: [(&str, &str); 9] = [
    ("clangd", "your system's clangd package"),
    ("csharp-ls", "`dotnet tool install --global csharp-ls`"),
    ("gopls", "`go install golang.org/x/tools/gopls@latest`"),
    ("intelephense", "`npm install -g intelephense`"),
    ("pyright-langserver", "`npm install -g pyright`"),
    ("ruby-lsp", "`gem install ruby-lsp`"),
    ("rust-analyzer", "`rustup component add rust-analyzer`"),
    ("sourcekit-lsp", "the Swift toolchain"),
    ("typescript-language-server", "`npm install -g typescript-language-server typescript`"),
];

pub fn how_to_install(program: &str) -> String {
    match INSTALLS.iter().find(|(name, _)| *name == program) {
        Some((_, how)) => format!("Install it with {how}."),
        None => format!("Install {program}, as its plugin's README or its own manual says."),
    }
}
