//! Replaces the built-in `#[test]`, whose runner cannot skip a test at run time.
//!
//! `#[macro_use] extern crate clutch_test_attribute;` shadows the built-in attribute in every
//! module, so no test can be registered with the wrong runner and be omitted.

use proc_macro::{TokenStream, TokenTree};

/// Registers the function with `crate::harness::runner`.
#[proc_macro_attribute]
pub fn test(arguments: TokenStream, mut function: TokenStream) -> TokenStream {
    assert!(arguments.is_empty(), "#[test] takes no arguments, but got `{arguments}`");
    let is_fn_keyword =
        |token: &TokenTree| matches!(token, TokenTree::Ident(name) if name.to_string() == "fn");
    let name = function.clone().into_iter().skip_while(|token| !is_fn_keyword(token)).nth(1);
    let name = name.expect("#[test] applies only to a function");
    let registration = format!(
        r#"::inventory::submit! {{
            crate::harness::runner::TestCase {{
                path: concat!(module_path!(), "::{name}"),
                function: {name},
            }}
        }}"#
    );
    function.extend(registration.parse::<TokenStream>().expect("the registration is valid Rust"));
    function
}
