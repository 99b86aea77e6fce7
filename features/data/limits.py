"""A compressed file is measured before it is unpacked, so that a small one cannot fill the memory."""

import zipfile
from pathlib import Path

from dermprobe.features.common.errors import InputError

ALWAYS_ALLOWED_BYTES = 256 * 1024**2
# Real workbooks, Parquet tables and files of vectors grow 1 to 20 times.
MOST_GROWTH = 50


def refuse_expansion(path: Path, unpacked_bytes: int) -> None:
    if unpacked_bytes > max(ALWAYS_ALLOWED_BYTES, MOST_GROWTH * path.stat().st_size):
        raise InputError(
            f"{path} unpacks to {unpacked_bytes / 1024**2:,.0f} MB, over the limit of {ALWAYS_ALLOWED_BYTES >> 20} MB "
            f"or {MOST_GROWTH} times a file's size. Remove what is not data, such as a stray cell far below the table."
        )


def refuse_zip_expansion(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        refuse_expansion(path, sum(member.file_size for member in archive.infolist()))
