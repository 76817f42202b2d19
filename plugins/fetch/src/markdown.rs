//! A page's content as Markdown, without what surrounds it on every page of its site.

use std::io;

use htmd::element_handler::{HandlerResult, Handlers};
use htmd::node::Node;
use htmd::options::{BulletListMarker, NestingDepthLimit, Options};
use htmd::{Element, HtmlToMarkdown};

/// The conversion recurses, and the sandbox's stack is small.
const DEEPEST: usize = 200;

const NOT_CONTENT: [&str; 12] = [
    "head", "script", "style", "template", "svg", "canvas", "iframe", "nav", "button", "select",
    "dialog", "object",
];
/// Each of these is left out where its attributes say that it is hidden, or is navigation.
const CONTAINERS: [&str; 7] = ["div", "section", "aside", "header", "footer", "form", "ul"];

pub struct Converted {
    pub title: Option<String>,
    /// What relative links start from, if that is not the page's own address.
    pub base: Option<String>,
    pub markdown: String,
}

pub fn convert(html: &str) -> io::Result<Converted> {
    let options = Options {
        bullet_list_marker: BulletListMarker::Dash,
        ul_bullet_spacing: 1,
        ol_number_spacing: 1,
        pad_table_cells: false,
        bare_pre_as_code_block: true,
        nesting_depth_limit: NestingDepthLimit::Error(DEEPEST),
        ..Options::default()
    };
    let converter = HtmlToMarkdown::builder()
        .options(options)
        .scripting_enabled(false)
        .add_handler(CONTAINERS.into(), container)
        .add_handler(vec!["a"], link)
        .add_handler(vec!["img"], image)
        .skip_tags(NOT_CONTENT.into())
        .build();
    let tree = converter.html_to_tree(html)?;
    let root = tree.root();
    let first = |tag: &str| root.find(|node| node.tag_name() == Some(tag));
    let title = first("title").and_then(|title| {
        let text = title.first_child()?.text()?.split_whitespace().collect::<Vec<_>>().join(" ");
        Some(text).filter(|text| !text.is_empty())
    });
    let base = first("base").and_then(|base| Some(base.attr("href")?.to_string()));
    let is_main = |node: &Node| {
        (node.tag_name() == Some("main") || has(node, "role", "main")) && !is_hidden(node)
    };
    let mut markdown = root.find(is_main).map_or(Ok(String::new()), |it| converter.convert(it))?;
    if markdown.trim().is_empty() {
        markdown = converter.convert(&tree)?;
    }
    Ok(Converted { title, base, markdown })
}

fn has(node: &Node, attribute: &str, value: &str) -> bool {
    node.attr(attribute).is_some_and(|given| given.eq_ignore_ascii_case(value))
}

/// The other panels of a set of tabs are hidden too, and are content.
fn is_hidden(node: &Node) -> bool {
    node.attr("hidden").is_some()
        && !has(node, "hidden", "until-found")
        && !has(node, "role", "tabpanel")
}

fn container(handlers: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    let is_around = ["navigation", "search"].iter().any(|role| has(element.node, "role", role));
    if is_around || is_hidden(element.node) { None } else { handlers.fallback(element) }
}

/// A link within the page, to a script, or in code is only its text. One without words is nothing.
fn link(handlers: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    let node = element.node;
    let has_words = |node: &Node| {
        let words = node.text().or_else(|| node.attr("alt"));
        words
            .is_some_and(|words| words.contains(|c: char| !c.is_whitespace() && !"#¶§".contains(c)))
    };
    let leads_nowhere =
        |href: &str| ["#", "javascript:", "data:"].iter().any(|it| href.starts_with(it));
    let is_in_code = std::iter::successors(node.parent(), Node::parent)
        .any(|above| matches!(above.tag_name(), Some("pre" | "code")));
    let href = node.attr("href").filter(|href| !is_in_code && !leads_nowhere(href));
    let text = || handlers.walk_children(node, element.context);
    match href {
        _ if !is_in_code && node.find(has_words).is_none() => None,
        None => Some(text()),
        // A title mostly repeats the text or the address.
        Some(href) if node.attr("title").is_some() => {
            Some(format!("[{}]({})", text().content.trim(), href.replace(' ', "%20")).into())
        }
        Some(_) => handlers.fallback(element),
    }
}

/// The model cannot see a picture, so only its description is kept.
fn image(_: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    let alt = element.node.attr("alt")?.split_whitespace().collect::<Vec<_>>().join(" ");
    (!alt.is_empty()).then(|| format!("(image: {alt})").into())
}
