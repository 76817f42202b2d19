//! Compiles one TypeScript file to JavaScript. The host makes an instance for each file, writes the
//! source into what `reserve` gives, and reads an [`Output`]. So nothing here is ever freed.

use std::collections::BTreeSet;

use swc_common::sync::Lrc;
use swc_common::{FileName, GLOBALS, Globals, Mark, SourceFile, SourceMap, Spanned};
use swc_ecma_ast::{
    AutoAccessor, Decl, Decorator, EsVersion, ExportSpecifier, Id, ModuleDecl, ModuleItem, Program,
    TsEnumDecl, TsImportEqualsDecl, TsModuleDecl,
};
use swc_ecma_codegen::text_writer::JsWriter;
use swc_ecma_codegen::{Config, Emitter};
use swc_ecma_parser::error::Error;
use swc_ecma_parser::{Syntax, TsSyntax, parse_file_as_program};
use swc_ecma_transforms_base::helpers::{HELPERS, Helpers, inject_helpers};
use swc_ecma_transforms_base::{fixer::fixer, hygiene::hygiene, resolver};
use swc_ecma_transforms_proposal::decorator_2023_11::decorator_2023_11;
use swc_ecma_transforms_typescript::typescript;
use swc_ecma_utils::find_pat_ids;
use swc_ecma_visit::{Visit, VisitWith};

/// A line and a column of the JavaScript, each from 0, and the offset in the source that it is from.
type Mapping = [u32; 3];

#[repr(C)]
pub struct Output {
    failed: u32,
    /// The JavaScript, or else what is wrong.
    text: *const u8,
    text_length: usize,
    /// A failure has one, for its place.
    mappings: *const Mapping,
    mapping_count: usize,
}

#[unsafe(no_mangle)]
pub extern "C" fn reserve(length: usize) -> *mut u8 {
    Vec::<u8>::with_capacity(length).leak().as_mut_ptr()
}

/// # Safety
/// `source` is what `reserve(length)` gave, filled with UTF-8.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn compile(source: *mut u8, length: usize) -> *const Output {
    // SAFETY: the caller's promise.
    let source = unsafe { String::from_raw_parts(source, length, length) };
    let files = Lrc::<SourceMap>::default();
    let file = files.new_source_file(FileName::Anon.into(), source);
    let outcome = GLOBALS.set(&Globals::new(), || {
        let written = parse(&file)?;
        let names = exported_names(&written);
        let program = transform(written);
        let (mut text, mappings) = print(&program, files, &file);
        // Another file may export a type again without saying that it is one, and must still link.
        for (index, name) in names.difference(&exported_names(&program)).enumerate() {
            text.extend(
                format!("let __type{index}; export {{ __type{index} as {name:?} }};\n").bytes(),
            );
        }
        Ok::<_, Error>((text, mappings))
    });
    let failed = outcome.is_err().into();
    let (text, mappings) = outcome.unwrap_or_else(|error| {
        let offset = error.span().lo.0.saturating_sub(file.start_pos.0);
        (error.kind().msg().as_bytes().to_vec(), vec![[0, 0, offset]])
    });
    Box::leak(Box::new(Output {
        failed,
        text_length: text.len(),
        text: text.leak().as_ptr(),
        mapping_count: mappings.len(),
        mappings: mappings.leak().as_ptr(),
    }))
}

fn parse(file: &SourceFile) -> Result<Program, Error> {
    let syntax = Syntax::Typescript(TsSyntax { decorators: true, ..TsSyntax::default() });
    let mut recovered = Vec::new();
    let program = parse_file_as_program(file, syntax, EsVersion::latest(), None, &mut recovered)?;
    recovered.into_iter().next().map_or(Ok(program), Err)
}

fn transform(mut program: Program) -> Program {
    let unresolved = Mark::new();
    let top_level = Mark::new();
    HELPERS.set(&Helpers::new(false), || {
        let mut found = Syntaxes::default();
        program.visit_with(&mut found);
        program.mutate(resolver(unresolved, top_level, true));
        program.mutate(typescript(Default::default(), unresolved, top_level));
        if found.decorators {
            program.mutate(decorator_2023_11());
            program.mutate(inject_helpers(unresolved));
        }
        // Only new code can bring names that clash, and looking for them is slow.
        if found.decorators || found.generates_code {
            program.mutate(hygiene());
        }
        program.mutate(fixer(None));
    });
    program
}

/// Of types too.
fn exported_names(program: &Program) -> BTreeSet<String> {
    let items = program.as_module().into_iter().flat_map(|module| &module.body);
    let mut names = BTreeSet::new();
    for item in items.filter_map(ModuleItem::as_module_decl) {
        match item {
            ModuleDecl::ExportDecl(export) => match &export.decl {
                Decl::TsInterface(own) => _ = names.insert(own.id.sym.to_string()),
                Decl::TsTypeAlias(own) => _ = names.insert(own.id.sym.to_string()),
                Decl::Class(own) => _ = names.insert(own.ident.sym.to_string()),
                Decl::Fn(own) => _ = names.insert(own.ident.sym.to_string()),
                Decl::Var(own) => {
                    let bindings: Vec<Id> = find_pat_ids(&own.decls);
                    names.extend(bindings.iter().map(|(name, _)| name.to_string()));
                }
                _ => {}
            },
            ModuleDecl::ExportNamed(export) => {
                names.extend(export.specifiers.iter().map(|specifier| match specifier {
                    ExportSpecifier::Named(own) => {
                        own.exported.as_ref().unwrap_or(&own.orig).atom().to_string()
                    }
                    ExportSpecifier::Namespace(own) => own.name.atom().to_string(),
                    ExportSpecifier::Default(own) => own.exported.sym.to_string(),
                }));
            }
            _ => {}
        }
    }
    names.remove("default");
    names
}

/// What takes more than removing types.
#[derive(Default)]
struct Syntaxes {
    /// QuickJS has all of the language but these.
    decorators: bool,
    generates_code: bool,
}

impl Visit for Syntaxes {
    fn visit_decorator(&mut self, _: &Decorator) {
        self.decorators = true;
    }

    fn visit_auto_accessor(&mut self, _: &AutoAccessor) {
        self.decorators = true;
    }

    fn visit_ts_enum_decl(&mut self, _: &TsEnumDecl) {
        self.generates_code = true;
    }

    fn visit_ts_import_equals_decl(&mut self, _: &TsImportEqualsDecl) {
        self.generates_code = true;
    }

    fn visit_ts_module_decl(&mut self, namespace: &TsModuleDecl) {
        self.generates_code = true;
        namespace.visit_children_with(self);
    }
}

fn print(program: &Program, files: Lrc<SourceMap>, file: &SourceFile) -> (Vec<u8>, Vec<Mapping>) {
    let mut text = Vec::new();
    let mut places = Vec::new();
    let writer = JsWriter::new(files.clone(), "\n", &mut text, Some(&mut places));
    let mut emitter = Emitter { cfg: Config::default(), comments: None, cm: files, wr: writer };
    emitter.emit_program(program).expect("writing to memory cannot fail");
    let mappings = places
        .into_iter()
        .filter(|(from, _)| (file.start_pos..file.end_pos).contains(from))
        .map(|(from, to)| [to.line, to.col, from.0 - file.start_pos.0]);
    (text, mappings.collect())
}
