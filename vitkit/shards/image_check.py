"""Find an image, and check its header and end marker without decoding it."""

import glob
import io
import os
import stat
from typing import BinaryIO, NamedTuple

from PIL import ExifTags, Image

from vitkit.formats.image_refs import IMAGE_SUFFIXES, decode_uri, is_data_uri, is_url
from vitkit.formats.values import Embedded
from vitkit.runtime.faults import Fault, Kind, Remarks
from vitkit.runtime.images import STOCK_FORMATS, content_key, opened
from vitkit.runtime.limits import MAX_IMAGE_BYTES
from vitkit.runtime.remote import connected, origin, read_remote

_END_MARKERS = {"jpg": b"\xff\xd9", "png": b"IEND\xaeB`\x82", "gif": b"\x00;"}
_SAME_EXTENSION = {"jpeg": "jpg", "jpe": "jpg", "jfif": "jpg", "tif": "tiff"}
_PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")


class CheckedImage(NamedTuple):
    source: str | bytes
    """The file to copy, or the bytes themselves where no file holds them as they must be stored."""
    size: int
    extension: str
    width: int
    height: int
    version: bytes
    """Changes whenever the image does."""
    content: bytes | None
    """Its bytes, if checking has read them all."""

    def read(self) -> bytes:
        if self.content is not None:
            return self.content
        with open(self.source, "rb") as file:
            return file.read()


class _Found(NamedTuple):
    file: BinaryIO
    source: str | bytes
    size: int
    version: bytes
    content: bytes | None = None


def check_image(reference: str, root: str, remarks: Remarks) -> CheckedImage:
    name = "the data URI" if is_data_uri(reference) else reference
    file, source, size, version, content = _find(reference, root, remarks)
    with file, opened(file, name) as image:
        extension = STOCK_FORMATS.get(image.format or "")
        if extension is None:
            source = _as_png(image, name)
            remarks.append((Kind.REENCODED_IMAGE, f"{name} is {image.format}"))
            return CheckedImage(source, len(source), "png", *image.size, version, source)
        _check_end(image, file, size, extension)
        _note_oddities(image, name, remarks)
    if isinstance(source, str):
        claimed = source.rpartition(".")[2].lower()
        if _SAME_EXTENSION.get(claimed, claimed) != extension:
            remarks.append((Kind.WRONG_EXTENSION, f"{name} is {image.format}"))
    return CheckedImage(source, size, extension, *image.size, version, content)


def _find(reference: str, root: str, remarks: Remarks) -> _Found:
    if isinstance(reference, Embedded) or is_data_uri(reference):
        data = reference.data if isinstance(reference, Embedded) else decode_uri(reference)
        _refuse_large(len(data), reference[:100])
        return _in_memory(data, data)
    if is_url(reference):
        raise Fault(Kind.IMAGE_URL, reference)
    path = os.path.normpath(f"{root}/{reference}")
    try:
        try:
            return _open(path, reference)
        except FileNotFoundError:
            found = _open(path := _with_other_extension(path), reference)
            remarks.append((Kind.OTHER_EXTENSION, f"{reference} → {os.path.basename(path)}"))
            return found
    except OSError as error:
        detail = reference if isinstance(error, FileNotFoundError) else f"{reference}: {error.strerror}"
        raise Fault(Kind.MISSING_IMAGE, detail) from None


def _open(path: str, reference: str) -> _Found:
    if url := origin(path):
        with connected(url) as (store, name):
            size = store.size(name)
        _refuse_large(size, reference)
        return _in_memory(read_remote(url, 0, size) if size else b"", path)
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):  # opening a pipe would hang
        raise Fault(Kind.MISSING_IMAGE, f"{reference} is not a file")
    _refuse_large(status.st_size, reference)
    version = b"%d %d %d," % (status.st_ino, status.st_size, status.st_ctime_ns)  # `cp -p` can restore an mtime
    return _Found(open(path, "rb", buffering=4096), path, status.st_size, version)


def _refuse_large(size: int, name: str) -> None:
    if size > MAX_IMAGE_BYTES:
        raise Fault(Kind.IMAGE_TOO_LARGE, f"{name} has {size:,} bytes")


def _in_memory(data: bytes, source: str | bytes) -> _Found:
    return _Found(io.BytesIO(data), source, len(data), b"%d," % content_key(data), data)


def _with_other_extension(path: str) -> str:
    """The one image with the same stem; else the path as it is. Listing a large folder would be far slower."""
    stem, extension = os.path.splitext(path)
    stem = stem if extension.lower() in IMAGE_SUFFIXES else path
    suffixes = [spelled for suffix in IMAGE_SUFFIXES for spelled in (suffix, suffix.upper())]
    if url := origin(stem):
        with connected(url) as (store, name):
            present = store.glob(f"{glob.escape(name)}.*")
        found = {index: stem + suffix for index, suffix in enumerate(suffixes) if name + suffix in present}
    else:
        candidates = (stem + suffix for suffix in suffixes)
        found = {os.stat(candidate).st_ino: candidate for candidate in candidates if os.access(candidate, os.F_OK)}
    return found.popitem()[1] if len(found) == 1 else path


def _check_end(image: Image.Image, file: BinaryIO, size: int, extension: str) -> None:
    """Cameras append data after the marker, and some formats have none. Only then is the image decoded."""
    if marker := _END_MARKERS.get(extension):
        pixels_start = file.tell()
        file.seek(max(size - len(marker), 0))
        if file.read(len(marker)) == marker:
            return
        file.seek(pixels_start)
        if marker not in file.read():
            raise OSError("it is cut off before its end marker")
    elif extension == "webp":  # opening it has checked the length that its header declares
        return
    image.load()


def _note_oddities(image: Image.Image, name: str, remarks: Remarks) -> None:
    if image.mode not in ("RGB", "L"):
        remarks.append((Kind.UNUSUAL_COLOUR, f"{name} is {image.mode}"))
    if "exif" in image.info and image.getexif().get(ExifTags.Base.Orientation, 1) in range(2, 9):
        remarks.append((Kind.ROTATED_IMAGE, name))


def _as_png(image: Image.Image, name: str) -> bytes:
    if image.mode not in _PNG_MODES or getattr(image, "n_frames", 1) > 1:
        raise Fault(Kind.BROKEN_IMAGE, f"{name} is {image.format} that PNG cannot hold; convert it")
    buffer = io.BytesIO()
    image.save(buffer, "PNG", exif=image.getexif())
    return buffer.getvalue()


def suggest_root(reference: str, root: str) -> str | None:
    """A folder near `root` under which the reference exists."""
    for pattern in ("*", "..", "../*", "*/*"):
        for path in glob.iglob(f"{glob.escape(root)}/{pattern}/{glob.escape(reference)}"):
            return os.path.relpath(path.removesuffix(reference))
    return None
