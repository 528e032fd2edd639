fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let arguments = match std::env::var("CARGO_CFG_TARGET_OS").as_deref() {
        // Drivers hold callbacks into the library, so `dlclose` must leave it mapped.
        Ok("linux") => "-soname,libtensmith.so.1,-z,nodelete",
        // An APK takes no versioned name, and Android 15 has pages of 16 KiB.
        Ok("android") => "-soname,libtensmith.so,-z,nodelete,-z,max-page-size=16384",
        _ => return,
    };
    println!("cargo::rustc-link-arg-cdylib=-Wl,{arguments}");
}
