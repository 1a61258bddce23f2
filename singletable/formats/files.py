"""A user's file: reading it, saying what is wrong with it, and replacing it whole."""

import glob
import gzip
import io
import os
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple, TextIO

from singletable.codec.wire import Item, key_text
from singletable.errors import FileProblem, InvalidFile

# The largest item takes under 3 million characters as DynamoDB JSON.
LINE_CHARACTERS = 8_000_000
# A Workbench model is held in memory, where each of its values takes some hundred bytes.
DOCUMENT_CHARACTERS = 128_000_000
DOCUMENT_VALUES = 2_000_000
PIECE_CHARACTERS = 1_000_000
GZIP_START = b"\x1f\x8b"


class RowPlace(NamedTuple):
    """Where a row is."""

    file: Path
    line: int | None

    def seen_from(self, other: "RowPlace") -> str:
        """The line, and the file if it is another."""
        return f"line {self.line}" + (f" of {self.file}" if self.file != other.file else "")

    def repeats(self, earlier: "RowPlace", key: Item) -> FileProblem:
        """The problem of a row that has an earlier one's key."""
        cause = f"it has the same key as {earlier.seen_from(self)} ({key_text(key)})"
        return FileProblem(*self, None, cause)


def refusal(path: Path, cause: str, line: int | None = None) -> InvalidFile:
    """The error for a file with one problem."""
    return InvalidFile([FileProblem(path, line, None, cause)])


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """The file's text, unzipped if it is gzipped, with line ends as they are."""
    try:
        if path.exists() and not path.is_file():
            raise refusal(path, "it is a folder or a pipe; give a file")
        with path.open("rb") as stored:
            content = gzip.GzipFile(fileobj=stored) if stored.peek(2)[:2] == GZIP_START else stored
            with io.TextIOWrapper(content, encoding="utf-8-sig", newline="") as text:
                yield text
    except UnicodeDecodeError:
        cause = 'it is not UTF-8 text; save it as UTF-8 (in Excel, as "CSV UTF-8")'
        raise refusal(path, cause) from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise refusal(path, f"its gzip data is damaged or cut short ({error})") from None
    except OSError as error:
        raise refusal(path, f"it cannot be read: {error.strerror or error}") from None


def lines_of(path: Path) -> Iterator[str]:
    """The file's lines, each with its end."""
    with open_text(path) as text:
        for number, line in enumerate(iter(lambda: text.readline(LINE_CHARACTERS + 1), ""), 1):
            if len(line) > LINE_CHARACTERS:
                cause = f"the line is over {LINE_CHARACTERS:,} characters, more than any item takes"
                raise refusal(path, cause, number)
            if "\0" in line:
                raise refusal(path, "it holds a zero byte; save the file as UTF-8 text", number)
            yield line


def whole_text(path: Path) -> str:
    """A Workbench model's text, if it is small enough to parse in memory."""
    pieces, characters, values = [], 0, 0
    with open_text(path) as text:
        for piece in iter(lambda: text.read(PIECE_CHARACTERS), ""):
            pieces.append(piece)
            characters += len(piece)
            values += sum(map(piece.count, ",[{"))
            if characters > DOCUMENT_CHARACTERS or values > DOCUMENT_VALUES:
                raise refusal(
                    path,
                    f"a Workbench model may have {DOCUMENT_CHARACTERS:,} characters, of which "
                    f"{DOCUMENT_VALUES:,} commas and opening brackets, and this has more; "
                    "a file with one item on each line may be of any size",
                )
    return "".join(pieces)


def is_empty(path: Path) -> bool:
    """A gzip file of nothing is not: it shows that it is whole, and S3 exports have such parts."""
    with path.open("rb") as stored:
        return stored.read(2) != GZIP_START and not opening(path)


def opening(path: Path) -> str:
    """The start of the file's text, without leading white space."""
    with open_text(path) as text:
        pieces = (piece.lstrip() for piece in iter(lambda: text.read(4096), ""))
        return next(filter(None, pieces), "")


def _remove_drafts(target: Path) -> None:
    """Those that killed runs have left."""
    prefix = f".{target.name}."
    for left in target.parent.glob(f"{glob.escape(prefix)}*.tmp"):
        if left.stem.removeprefix(prefix).isdecimal():
            with suppress(OSError):  # another user's, in a shared folder
                left.unlink()


def _take_owner(draft: int, old: os.stat_result) -> None:
    """As far as this user may: only root can give a file away."""
    new = os.fstat(draft)
    with suppress(OSError):
        if new.st_gid != old.st_gid:
            os.fchown(draft, -1, old.st_gid)
        if new.st_uid != old.st_uid:
            os.fchown(draft, old.st_uid, -1)


def make_private_folder(path: Path) -> None:
    """Unless it exists: for its owner alone, and out of version control."""
    if not path.exists():
        path.mkdir(0o700, parents=True)
        (path / ".gitignore").write_text("*\n", "utf-8")


@contextmanager
def replacing(path: Path, *, private: bool = True) -> Iterator[IO[bytes]]:
    """A stream whose bytes replace the file once whole, under its owner and group.

    Only the owner may read a `private` file. Any other keeps its mode.
    """
    target = Path(os.path.realpath(path))
    _remove_drafts(target)
    draft = target.with_name(f".{target.name}.{os.getpid()}.tmp")
    try:
        opener = partial(os.open, mode=0o600 if private else 0o666)
        with open(str(draft), "xb", opener=opener) as stream:
            if target.exists():
                _take_owner(stream.fileno(), target.stat())
                if not private:
                    shutil.copymode(target, draft)
            yield stream
        draft.replace(target)
    except OSError as error:
        if error.filename not in (None, str(draft)):
            raise
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        draft.unlink(missing_ok=True)
