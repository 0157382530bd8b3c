"""Generates the input images."""

import struct
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

TIFF_TYPES = {"B": 1, "c": 2, "H": 3, "I": 4, "II": 5, "ii": 10}


def generate_texture(width: int, height: int) -> Any:
    """A grey image with values from 0 to 1, which has edges and corners at several scales."""
    random = np.random.default_rng(1)
    texture = np.zeros((height, width), np.float32)
    block_sizes = (5, 13, 37)
    for block_size in block_sizes:
        blocks = random.random((height // block_size + 1, width // block_size + 1), np.float32)
        texture += blocks.repeat(block_size, 0).repeat(block_size, 1)[:height, :width]
    return texture / len(block_sizes)


def write_raw_photo(path: Path, width: int, height: int) -> None:
    """Writes an uncompressed DNG file with an RGGB mosaic of 16-bit samples."""
    mosaic = generate_texture(width, height) * 40_000
    mosaic[0::2, 0::2] *= np.linspace(0.5, 1.5, width // 2)
    pixels = mosaic.astype("<u2").tobytes()
    header_size = 8
    identity_matrix = [1, 0, 0, 0, 1, 0, 0, 0, 1]
    # By TIFF tag, in ascending order: the format character of the `struct` module, and the values.
    fields: dict[int, tuple[str, Sequence[int]]] = {
        254: ("I", [0]),  # NewSubfileType
        256: ("I", [width]),
        257: ("I", [height]),
        258: ("H", [16]),  # BitsPerSample
        259: ("H", [1]),  # Compression: none
        262: ("H", [32803]),  # PhotometricInterpretation: colour filter array
        271: ("c", b"Generic\0"),  # Make
        272: ("c", b"Texture\0"),  # Model
        273: ("I", [header_size]),  # StripOffsets
        277: ("H", [1]),  # SamplesPerPixel
        278: ("I", [height]),  # RowsPerStrip
        279: ("I", [len(pixels)]),  # StripByteCounts
        33421: ("H", [2, 2]),  # CFARepeatPatternDim
        33422: ("B", [0, 1, 1, 2]),  # CFAPattern
        50706: ("B", [1, 4, 0, 0]),  # DNGVersion
        50717: ("I", [65535]),  # WhiteLevel
        50721: ("ii", [part for value in identity_matrix for part in (value, 1)]),  # ColorMatrix1
        50728: ("II", [1] * 6),  # AsShotNeutral
        50778: ("H", [21]),  # CalibrationIlluminant1: D65
    }
    body, entries = bytearray(pixels), []
    for tag, (code, values) in fields.items():
        data = bytes(values) if code == "c" else struct.pack(f"<{len(values)}{code[0]}", *values)
        if len(data) > 4:
            offset = header_size + len(body)
            body += data
            data = struct.pack("<I", offset)
        entries.append(struct.pack("<HHI4s", tag, TIFF_TYPES[code], len(values) // len(code), data))
    header = struct.pack("<2sHI", b"II", 42, header_size + len(body))
    path.write_bytes(header + body + struct.pack("<H", len(entries)) + b"".join(entries) + bytes(4))
