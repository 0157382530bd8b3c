//! The source that follows a vendor's binary, so that a program loaded from it can be built again.
//! `docs/non-uniform.md` specifies the layout.

use std::sync::Arc;

use super::source::Source;
use crate::cl::*;
use crate::error::Result;

const MAGIC: &[u8; 8] = b"CLUTCHS1";

/// The NUL byte ends a binary that is text.
pub fn append_sources(binary: &mut Vec<u8>, sources: &[Arc<Source>]) -> Result<()> {
    let sources: Vec<&Source> = sources.iter().map(Arc::as_ref).collect();
    let body = postcard::to_vec(&sources)
        .map_err(|cause| error!(CL_OUT_OF_HOST_MEMORY, "cannot serialize the source: {cause}"))?;
    let (length, checksum) = (body.len() as u64, blake3::hash(&body));
    binary.extend([&[0], &body[..], checksum.as_bytes(), &length.to_le_bytes(), MAGIC].concat());
    Ok(())
}

/// Returns the vendor's binary, and the sources that follow it.
pub fn split_sources(binary: &[u8]) -> Result<(&[u8], Vec<Arc<Source>>)> {
    let Some(rest) = binary.strip_suffix(MAGIC) else { return Ok((binary, Vec::new())) };
    let parse = || {
        let (rest, &length) = rest.split_last_chunk()?;
        let (rest, checksum) = rest.split_last_chunk::<{ blake3::OUT_LEN }>()?;
        let (rest, body) =
            rest.split_at(rest.len().checked_sub(u64::from_le_bytes(length) as usize)?);
        let sources: Vec<Source> =
            (blake3::hash(body) == *checksum).then(|| postcard::from_bytes_exact(body).ok())??;
        Some((rest.strip_suffix(&[0])?, sources.into_iter().map(Arc::new).collect()))
    };
    parse()
        .ok_or_else(|| error!(CL_INVALID_BINARY, "the source at the end of the binary is corrupt"))
}
