"""The wheel, an install from Git and the Debian package, each outside the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from manual import ROOT, examples

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# What every Linux system has, and a wheel may rely on.
SYSTEM_LIBRARIES = (
    "ld-linux",
    "libc.",
    "libdl.",
    "libgcc_s.",
    "libm.",
    "libpthread.",
    "libresolv.",
    "librt.",
    "libstdc++.",
    "libz.",
    "linux-vdso",
)


def run(*command, cwd=None, **variables):
    result = subprocess.run(
        command, cwd=cwd, env=os.environ | variables, capture_output=True, text=True, timeout=3600
    )
    assert result.returncode == 0, result.stderr[-3000:]
    return result.stdout


def environment_with(folder, *packages):
    run(sys.executable, "-m", "venv", folder / "venv")
    run(folder / "venv/bin/pip", "install", "--quiet", "--no-compile", *packages, cwd=folder)
    return folder / "venv/bin"


def test_the_wheel_carries_its_libraries_and_runs_the_manual_on_real_models(tmp_path):
    programs = environment_with(tmp_path, *(ROOT / "build-wheel/repaired").glob("*.whl"), "pydantic")
    home = str(tmp_path / "hub")  # so that its own libcurl downloads
    run(programs / "python", "-c", examples("python.md"), cwd=tmp_path, HF_HUB_CACHE=home)
    assert "Paris" in run(
        programs / "isotone",
        "run",
        MODEL,
        "What is the capital of France?",
        "--temperature",
        "0",
        HF_HUB_CACHE=home,
    )

    packages = next((tmp_path / "venv").glob("lib/*/site-packages"))
    binaries = [*packages.glob("isotone/_native*.so"), *packages.glob("isotone.scripts/isotone")]
    assert len(binaries) == 2
    for line in "".join(run("ldd", binary) for binary in binaries).splitlines():
        assert str(tmp_path) in line or Path(line.split()[0]).name.startswith(SYSTEM_LIBRARIES), line
    notices = [path.name for path in packages.glob("isotone-*.dist-info/licenses/bundled/*")]
    for library in ("libcurl", "libssl", "libboost", "nanobind", "common-licenses"):
        assert any(name.startswith(library) for name in notices), library


def test_pip_installs_from_git(tmp_path):
    # A repository of the tree as it is now, committed or not.
    source = tmp_path / "source"
    for name in run("git", "ls-files", "--cached", "--others", "--exclude-standard", "-z", cwd=ROOT).split(
        "\0"
    ):
        if (ROOT / name).is_file() and not name.startswith("tests/"):
            (source / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, source / name)
    for words in (
        ["init"],
        ["add", "."],
        ["-c", "user.name=test", "-c", "user.email=", "commit", "-m", "all"],
    ):
        run("git", *words, cwd=source)
    programs = environment_with(tmp_path, f"git+file://{source}")
    question = "What is the capital of France?"
    script = f"import isotone; print(isotone.Model({MODEL!r}).chat({question!r}, temperature=0))"
    assert "Paris" in run(programs / "python", "-c", script, cwd=tmp_path)
    assert "Paris" in run(
        programs / "isotone", "run", MODEL, "What is the capital of France?", "--temperature", "0"
    )


def test_the_debian_package_names_its_needs_and_runs(tmp_path):
    package = next((ROOT / "build").glob("isotone_*.deb"))
    needs = run("dpkg-deb", "--field", package, "Depends")
    assert all(name in needs for name in ("libcurl4", "libpcre2", "libstdc++6"))
    run("dpkg-deb", "--extract", package, tmp_path)
    assert list(tmp_path.glob("usr/lib*/**/libisotone.so.0"))
    assert "llama" in run(tmp_path / "usr/bin/isotone", "inspect", ROOT / "tests/fixtures/llama")
