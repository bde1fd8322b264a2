fn main() {
    // The built-in files are compiled in, so a new or changed one needs a new build.
    println!("cargo::rerun-if-changed=workloads");
}
