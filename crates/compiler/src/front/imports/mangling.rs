//! Parses the parts of an Itanium mangled name that the IR's types do not encode.

pub struct Symbol<'a> {
    /// The function's name in OpenCL C.
    pub name: &'a str,
    /// Whether the first two parameters, or their elements or pointees, are signed integers.
    pub is_signed: [bool; 2],
    /// The size of the scalar or vector that the first parameter is or points to.
    pub element_size: Option<u64>,
}

impl<'a> Symbol<'a> {
    pub fn parse(linkage_name: &'a str) -> Option<Self> {
        // clang does not mangle these three.
        if let "__to_global" | "__to_local" | "__to_private" = linkage_name {
            return Some(Self {
                name: &linkage_name[2..],
                is_signed: [false; 2],
                element_size: None,
            });
        }
        let (name, parameters) = split_source_name(linkage_name.strip_prefix("_Z")?)?;
        let (first_type, lane_count) = skip_type_modifiers(parameters)?;
        let (second_type, _) =
            first_type.get(1..).and_then(skip_type_modifiers).unwrap_or_default();
        // `S_` repeats the first parameter's type.
        let second_type = if second_type.starts_with("S_") { first_type } else { second_type };
        let is_signed =
            [first_type, second_type].map(|ty| ty.starts_with(['a', 'c', 's', 'i', 'l', 'x']));
        let scalar_size = match first_type.as_bytes() {
            [b'a' | b'c' | b'h', ..] => Some(1),
            [b's' | b't', ..] | [b'D', b'h', ..] => Some(2),
            [b'i' | b'j' | b'f', ..] => Some(4),
            [b'l' | b'm' | b'x' | b'y' | b'd', ..] => Some(8),
            _ => None,
        };
        let element_size = scalar_size.map(|size| size * u64::from(lane_count).next_power_of_two());
        Some(Self { name, is_signed, element_size })
    }
}

/// Splits `text` after a name that is prefixed by its length.
fn split_source_name(text: &str) -> Option<(&str, &str)> {
    let (length, rest) = text.split_at(text.find(|c: char| !c.is_ascii_digit())?);
    rest.split_at_checked(length.parse().ok()?)
}

/// Skips pointers, qualifiers and vector lengths. Returns the scalar type and the lane count.
fn skip_type_modifiers(mut ty: &str) -> Option<(&str, u8)> {
    let mut lane_count = 1;
    loop {
        ty = ty.trim_start_matches(['P', 'K', 'V', 'r']);
        if let Some(qualifier) = ty.strip_prefix('U') {
            ty = split_source_name(qualifier)?.1;
        } else if let Some(vector) = ty.strip_prefix("Dv") {
            let (length, element) = vector.split_once('_')?;
            (ty, lane_count) = (element, length.parse().ok().filter(|&count| count <= 16)?);
        } else {
            return Some((ty, lane_count));
        }
    }
}

#[test]
fn names_and_signedness_are_parsed() {
    let parse_symbol = |name| Symbol::parse(name).map(|symbol| (symbol.name, symbol.is_signed));
    assert_eq!(parse_symbol("_Z10atomic_maxPU3AS1Vjj"), Some(("atomic_max", [false; 2])));
    assert_eq!(
        parse_symbol("_Z11atomic_loadPU3AS4VU7_Atomici"),
        Some(("atomic_load", [true, false]))
    );
    assert_eq!(parse_symbol("_Z3dotDv4_cS_"), Some(("dot", [true; 2])));
    assert_eq!(parse_symbol("_Z3dotDv4_hDv4_c"), Some(("dot", [false, true])));
    for invalid_name in ["max", "_Z", "_Z9max", "_Z1é", "_Z3maxU9a", "_Z3maxDv4"] {
        assert_eq!(parse_symbol(invalid_name), None, "{invalid_name}");
    }
}
