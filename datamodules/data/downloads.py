"""Public data sets, fetched once from their makers."""

import tempfile
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from penchant.datamodules.data.settings import DataSettings, Download
from penchant.errors import InputError


def with_downloads(settings: DataSettings) -> DataSettings:
    """With no `data.path`, each source that is not given comes from its download."""
    if settings.path is not None or not settings.downloads:
        return settings
    cache = Path(settings.cache).expanduser()
    wanted = {source: each for source, each in settings.downloads.items() if getattr(settings, source) is None}
    return settings.model_copy(update={source: _fetched(each, source, cache) for source, each in wanted.items()})


def _fetched(download: Download, source: str, cache: Path) -> Path:
    import pooch  # slow to import, and only presets need it

    try:
        file = Path(pooch.retrieve(download.url, download.checksum, path=cache))
        return file if download.member is None else _unpacked(file, download.member)
    except (OSError, ValueError, KeyError, BadZipFile) as error:
        raise InputError(
            f"{download.url} cannot be downloaded: {error}\nFetch it another way, and set data.{source} to the file."
        ) from None


def _unpacked(archive: Path, member: str) -> Path:
    """Extracted to a temporary folder and then moved, so that an interruption leaves no partial file."""
    target = archive.with_suffix("") / Path(member).name
    if not target.exists():
        target.parent.mkdir(exist_ok=True)
        with ZipFile(archive) as packed, tempfile.TemporaryDirectory(dir=archive.parent) as drafts:
            Path(packed.extract(member, drafts)).replace(target)
    return target
