"""Fetches and unpacks pinned sources: from Debian on Debian, and elsewhere from their makers."""

import fnmatch
import functools
import hashlib
import http.client
import platform
import shutil
import tarfile
import tempfile
import urllib.request
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from .workshop import CACHE, attempt, die, once, run, say

DOWNLOADS = CACHE / "downloads"


@dataclass(frozen=True)
class Debian:
    """The archive of a source package in Debian."""

    package: str
    suite: str = "bookworm"
    sha256: str = ""  # If it is not the makers' own file.
    is_patched: bool = False  # Whether Debian's patches are applied, for their security fixes.


@dataclass(frozen=True)
class Source:
    name: str
    url: str
    sha256: str
    debian: Debian
    licence: str
    only: tuple[str, ...] = ("*",)  # What to unpack, besides the licence.

    @property
    def folder(self) -> Path:
        return CACHE / "sources" / self.name


def sha256_of(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


@functools.cache
def debian_mirror() -> str:
    """The mirror that this machine's apt uses, if this is Debian."""
    try:
        release = platform.freedesktop_os_release()
    except OSError:
        return ""
    if release["ID"] != "debian":
        return ""
    suite = f"Release: {release.get('VERSION_CODENAME')}"
    listed = run("apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)", suite)
    return listed.partition("\n")[0]


@functools.cache
def apt_for(suite: str) -> list[str]:
    """An apt-get with a list of sources of its own, which leaves the system's alone."""
    folder = CACHE / "apt" / suite
    (folder / "lists/partial").mkdir(parents=True, exist_ok=True)
    keyring = "/usr/share/keyrings/debian-archive-keyring.gpg"
    line = f"deb-src [signed-by={keyring}] {debian_mirror()} {suite} main\n"
    (folder / "sources.list").write_text(line)
    settings = {"Etc::sourcelist": folder / "sources.list", "Etc::sourceparts": "-"}
    settings |= {"State::lists": folder / "lists", "State::status": "/dev/null", "Cache": folder}
    command = ["apt-get", "-qq", *(f"-oDir::{name}={value}" for name, value in settings.items())]
    attempt(*command, "update")
    return command


def from_debian(source: Source, into: Path) -> str:
    """Gives the reason if it fails."""
    debian = source.debian
    with tempfile.TemporaryDirectory(dir=CACHE) as name:
        folder = Path(name)
        command = [*apt_for(debian.suite), "source", "--download-only", "--only-source"]
        done = attempt(*command, debian.package, cwd=folder)
        if done.returncode != 0:
            return f"apt-get failed: {done.stdout.strip()}"
        wanted = debian.sha256 or source.sha256
        found = [path for path in folder.iterdir() if sha256_of(path) == wanted]
        if not found:
            return f"Debian's {debian.package} has no archive with SHA-256 {wanted}"
        if debian.is_patched:
            run("dpkg-source", "--no-check", "-x", *folder.glob("*.dsc"), into)
        else:
            extract(found[0], source, into)
    return ""


def from_makers(source: Source, into: Path) -> str:
    """Gives the reason if it fails."""
    archive = DOWNLOADS / f"{source.name}-{PurePosixPath(source.url).name}"
    if not archive.exists() or sha256_of(archive) != source.sha256:
        DOWNLOADS.mkdir(parents=True, exist_ok=True)
        try:
            with urllib.request.urlopen(source.url, timeout=60) as reply:
                content = reply.read()
        except (OSError, http.client.HTTPException) as error:
            return f"{source.url} did not download: {error}. A copy saved as {archive} will do"
        if (digest := hashlib.sha256(content).hexdigest()) != source.sha256:
            return f"{source.url} has SHA-256 {digest}, and should have {source.sha256}"
        archive.write_bytes(content)
    extract(archive, source, into)
    return ""


def extract(archive: Path, source: Source, into: Path) -> None:
    """Unpacks the plain files that are wanted, without the archive's top folder."""
    with tarfile.open(archive, "r|*") as tar:
        for member in tar:
            name = member.name.partition("/")[2]
            if member.isfile() and any(
                fnmatch.fnmatchcase(name, pattern) for pattern in (*source.only, source.licence)
            ):
                member.name = name
                # The archive's hash is pinned, so its paths are trusted.
                tar.extraction_filter = lambda member, _: member
                tar.extract(member, into)


def unpack(source: Source) -> Path:
    def step() -> None:
        say(f"fetching {source.name}")
        shutil.rmtree(source.folder, ignore_errors=True)
        source.folder.parent.mkdir(parents=True, exist_ok=True)
        reasons = []
        for route in (from_debian, from_makers) if debian_mirror() else (from_makers,):
            if not (reason := route(source, source.folder)):
                return
            reasons.append(reason)
        die(f"could not fetch {source.name}:\n  " + "\n  ".join(reasons))

    once(f"sources/{source.name}", source, step)
    return source.folder
