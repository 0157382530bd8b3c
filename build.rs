fn main() {
    // Without this, a dispatch-table entry would resolve to the loader's stub of the same name.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-Bsymbolic");
    // A loader may close the library while Clutch's threads still run its code.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libclutch.so");
}
