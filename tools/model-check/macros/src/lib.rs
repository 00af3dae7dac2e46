// SPDX-License-Identifier: GPL-2.0

//! Stand-ins for the kernel's procedural macros.

use proc_macro::{
    Delimiter,
    Group,
    Ident,
    TokenStream,
    TokenTree, //
};

/// Removes the `#[pin]` marks of a struct. No stand-in minds being moved while it is built.
#[proc_macro_attribute]
pub fn pin_data(_: TokenStream, item: TokenStream) -> TokenStream {
    without_pin_marks(item)
}

fn without_pin_marks(tokens: TokenStream) -> TokenStream {
    let mut kept = Vec::new();
    for token in tokens {
        match token {
            TokenTree::Group(mark) if mark.to_string() == "[pin]" => drop(kept.pop()),
            TokenTree::Group(fields) if fields.delimiter() == Delimiter::Brace => {
                kept.push(Group::new(Delimiter::Brace, without_pin_marks(fields.stream())).into())
            }
            other => kept.push(other),
        }
    }
    kept.into_iter().collect()
}

/// Adds the `Drop` that calls a `PinnedDrop`.
#[proc_macro_attribute]
pub fn pinned_drop(_: TokenStream, mut item: TokenStream) -> TokenStream {
    let text = item.to_string();
    let (header, _) = text.split_once('{').expect("an impl has a body");
    let header = header.replace("PinnedDrop", "Drop");
    let body = "fn drop(&mut self) { PinnedDrop::drop(unsafe { Pin::new_unchecked(self) }) }";
    item.extend(format!("{header} {{ {body} }}").parse::<TokenStream>());
    item
}

/// Leaves out a KUnit suite.
#[proc_macro_attribute]
pub fn kunit_tests(_: TokenStream, _: TokenStream) -> TokenStream {
    TokenStream::new()
}

/// Joins the words of each `[<a b>]` into one name.
#[proc_macro]
pub fn paste(tokens: TokenStream) -> TokenStream {
    let join = |token| match token {
        TokenTree::Group(words) if words.to_string().starts_with("[<") => {
            let mut name = words.to_string();
            name.retain(|c| c.is_alphanumeric() || c == '_');
            Ident::new(&name, words.span()).into()
        }
        other => other,
    };
    tokens.into_iter().map(join).collect()
}
