"""The scripts that fetch pinned sources and the public test files, and count skipped tests."""

import functools
import hashlib
import http.server
import json
import os
import subprocess
import sys
import tarfile
import threading

import pytest

from harness import BINARY, ROOT
from packages import sources, workshop

COLUMNS = "file\trepository\tcommit\tpath\tpart\tlicence\tsha256\n"


def script(name, *arguments, **variables):
    command = [sys.executable, ROOT / "scripts" / name, *arguments]
    environment = os.environ | {"no_proxy": "127.0.0.1"} | variables
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


@pytest.fixture
def mirror(tmp_path):
    """Gives its URL, and the folder that it serves as the commit `c` of `org/name`."""
    folder = tmp_path / "mirror" / "org" / "name" / "c"
    folder.mkdir(parents=True)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "mirror")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}", folder
        server.shutdown()


def test_public_files_are_checked_and_a_second_run_fetches_only_the_rest(mirror, tmp_path):
    url, served = mirror
    (served / "a b.txt").write_text("whole")
    (served / "config.json").write_text(json.dumps({"chat_template": "{{ é }}"}))
    (served / "page.md").write_text("```\n$ ./run model -t 0.0\nOnce\nupon\n```\n")
    (served / "changed").write_text("other")
    wanted = [
        ("text/whole", "a b.txt", "whole", "whole"),
        ("template", "config.json", "chat_template", "{{ é }}"),
        ("sample", "page.md", "greedy_sample", "Once\nupon"),
        ("changed", "changed", "whole", "right"),
    ]
    listing, data = tmp_path / "list.tsv", tmp_path / "data"
    listing.write_text(
        COLUMNS
        + "".join(
            f"{file}\torg/name\tc\t{path}\t{part}\tMIT\t{hashlib.sha256(text.encode()).hexdigest()}\n"
            for file, path, part, text in wanted
        )
    )
    arguments = ("fetch_test_data.py", "--mirror", url, "--list", listing)
    first = script(*arguments, PLAIT_SHARED_DATA=str(data))
    assert first.returncode == 1 and "changed does not have the expected SHA-256" in first.stderr
    assert not (data / "changed").exists()

    (served / "a b.txt").unlink()
    (served / "changed").write_text("right")
    assert script(*arguments, PLAIT_SHARED_DATA=str(data)).returncode == 0
    assert [(data / file).read_text() for file, *_ in wanted] == [text for *_, text in wanted]


def test_without_apt_a_pinned_source_is_checked_and_fetched_once(mirror, tmp_path, monkeypatch):
    url, served = mirror
    for module in (sources, workshop):
        monkeypatch.setattr(module, "CACHE", tmp_path / "cache")
    monkeypatch.setattr(sources, "DOWNLOADS", tmp_path / "downloads")
    monkeypatch.setattr(sources, "debian_mirror", lambda: "")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    archive = served / "v1.tar.gz"
    with tarfile.open(archive, "w:gz") as tar:
        for name in ("LICENSE", "include/a.h", "tests/a.c"):
            tar.add(ROOT / "LICENSE", f"thing-1/{name}")

    def pinned(sha256):
        address = f"{url}/org/name/c/{archive.name}"
        return sources.Source(
            "thing", address, sha256, sources.Debian(""), "LICENSE", ("include/*",)
        )

    digest = hashlib.sha256(archive.read_bytes()).hexdigest()
    with pytest.raises(SystemExit, match=f"has SHA-256 {digest}, and should have 0000"):
        sources.unpack(pinned("0" * 64))
    folder = sources.unpack(pinned(digest))
    archive.unlink()
    assert sources.unpack(pinned(digest)) == folder
    assert sorted(path.name for path in folder.rglob("*")) == ["LICENSE", "a.h", "include"]


def test_a_skipped_cpp_test_is_counted_with_its_reason_and_can_fail_the_run(tmp_path):
    tests = "--gtest_filter=Skipping.*"
    subprocess.run(
        [BINARY.parent / "tests" / "base_test", tests, f"--gtest_output=xml:{tmp_path}/base.xml"],
        env=os.environ | {"PLAIT_SHARED_DATA": str(tmp_path / "absent")},
        capture_output=True,
        check=True,
    )
    lenient = script("report_tests.py", tmp_path)
    assert lenient.returncode == 0
    assert lenient.stdout == (
        f'Skipped: needs the public test file "{tmp_path}/absent/text/wiki.test.raw"\n'
        "  Skipping.APublicFileIsWhole\n"
        "1 passed, 0 failed, 1 skipped\n"
    )
    assert script("report_tests.py", tmp_path, "--forbid-skips").returncode == 1
