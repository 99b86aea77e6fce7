"""Downloads the MILK10k challenge files. A file gets its real name only once it is whole."""

import shutil
import tempfile
import zipfile
import zlib
from pathlib import Path

import requests

from dermprobe.features.common.errors import InputError
from dermprobe.features.common.files import lock
from dermprobe.features.common.progress import console, progress_bar
from dermprobe.features.data.layouts.milk10k import CREDIT
from dermprobe.features.data.tables.table import read_rows

ADDRESS = "https://isic-archive.s3.amazonaws.com/challenges/milk10k/"
FILES = (
    "MILK10k_Training_Metadata.csv",
    "MILK10k_Training_GroundTruth.csv",
    "MILK10k_Training_Supplement.csv",
    "MILK10k_Test_Metadata.csv",
    "MILK10k_Training_Input.zip",
    "MILK10k_Test_Input.zip",
)
LICENCE = (
    f"{CREDIT}\nYou may use and share it for non-commercial purposes, with credit: "
    "https://creativecommons.org/licenses/by-nc/4.0/"
)


def download_milk10k(folder: Path, address: str = ADDRESS) -> Path:
    console.print(LICENCE)
    folder.mkdir(parents=True, exist_ok=True)
    with lock(folder / ".lock"):
        for name in FILES:
            target = folder / name.removesuffix(".zip")
            if not target.exists():
                _install(address + name, target)
    return folder


def _install(url: str, target: Path) -> None:
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".") as scratch:
        arrived = Path(scratch, "download")
        try:
            _fetch(url, arrived)
            if url.endswith(".zip"):
                shutil.unpack_archive(arrived, Path(scratch, "unpacked"), "zip")  # Checks each member's CRC.
                arrived = Path(scratch, "unpacked")
                if (arrived / target.name).is_dir():
                    arrived /= target.name
            elif not {"lesion_id", "isic_id"} & set(read_rows(arrived)[""][0][1]):
                raise InputError("it is not the expected table")
        except (requests.RequestException, InputError, shutil.ReadError, zipfile.BadZipFile, zlib.error) as error:
            raise InputError(
                f"Could not download {url} ({error}). Run the command again, which keeps the finished files, "
                "or download the files yourself and pass their folder."
            ) from error
        arrived.rename(target)


def _fetch(url: str, path: Path) -> None:
    # requests raises if the body is shorter than the server announced.
    with requests.get(url, stream=True, timeout=60) as response, path.open("wb") as file:
        response.raise_for_status()
        length = response.headers.get("Content-Length")
        if length is None and response.headers.get("Transfer-Encoding") != "chunked":
            raise InputError("the server did not say how long the file is")
        with progress_bar(url.rpartition("/")[2], int(length) / 1e6 if length else None, "MB") as advance:
            for chunk in response.iter_content(1 << 20):
                advance(file.write(chunk) / 1e6)
