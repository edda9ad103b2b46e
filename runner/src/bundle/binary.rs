//! Whether an executable can run on Amazon Linux 2023.

use anyhow::{Result, anyhow, ensure};
use object::Endianness;
use object::read::elf::ElfFile64;
use object::{Object, elf};

use crate::sandbox::Architecture;

/// The glibc of Amazon Linux 2023 is 2.34.
const GLIBC_MINOR: u32 = 34;
const LIBRARIES: [&str; 7] =
    ["libc.so", "libm.so", "libdl.so", "librt.so", "libpthread.so", "libgcc_s.so", "ld-linux"];

pub(super) fn check(binary: &[u8], architecture: Architecture) -> Result<()> {
    examine(binary, architecture).map_err(|why| {
        let target = architecture.target();
        anyhow!(
            "{why}. In Jobwick's source folder, run\n  cargo lambda build --release --target {target}.2.{GLIBC_MINOR}\n\
             (`pip install cargo-lambda`), and then pass --binary target/lambda/jobwick/bootstrap"
        )
    })
}

fn examine(binary: &[u8], architecture: Architecture) -> Result<()> {
    let file = ElfFile64::<Endianness>::parse(binary)
        .map_err(|_| anyhow!("it is not a 64-bit Linux executable"))?;
    let wanted = match architecture {
        Architecture::X86_64 => object::Architecture::X86_64,
        Architecture::Arm64 => object::Architecture::Aarch64,
    };
    ensure!(
        file.architecture() == wanted,
        "it is built for {:?}, and the bundle is for {wanted:?}",
        file.architecture()
    );

    let (sections, endian) = (file.elf_section_table(), file.endian());
    let Some((mut needs, link)) = sections.gnu_verneed(endian, binary)? else { return Ok(()) };
    let strings = sections.strings(endian, binary, link)?;
    while let Some((need, mut versions)) = needs.next()? {
        let library = String::from_utf8_lossy(need.file(endian, strings)?);
        ensure!(
            LIBRARIES.iter().any(|known| library.starts_with(known)),
            "it needs {library}, which Lambda may lack"
        );
        while let Some(version) = versions.next()? {
            let name = String::from_utf8_lossy(version.name(endian, strings)?);
            let minor = name
                .strip_prefix("GLIBC_2.")
                .and_then(|rest| rest.split('.').next()?.parse::<u32>().ok());
            let optional = version.vna_flags.get(endian).0 & elf::VER_FLG_WEAK.0 != 0;
            ensure!(
                optional || minor.is_none_or(|minor| minor <= GLIBC_MINOR),
                "it needs {name}, and Amazon Linux 2023 has glibc 2.{GLIBC_MINOR}"
            );
        }
    }
    Ok(())
}
