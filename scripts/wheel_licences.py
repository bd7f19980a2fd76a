#!/usr/bin/env python3
"""Add to a repaired wheel the licences of the libraries in it, as their Debian packages give them."""

import argparse
import base64
import hashlib
import re
import subprocess
import sys
from importlib import metadata
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

# Compiled in from their headers.
HEADERS = ["/usr/include/CLI/CLI.hpp", "/usr/include/boost/beast.hpp", "/usr/include/nlohmann/json.hpp"]


def package_with(pattern: str) -> str:
    found = subprocess.run(["dpkg-query", "--search", pattern], capture_output=True, text=True)
    if found.returncode != 0:
        sys.exit(f"wheel_licences.py: no installed package has {pattern}, so its licence is unknown")
    return re.split("[:,]", found.stdout)[0]


def licences(members: list[str]) -> dict[str, bytes]:
    # auditwheel puts a hash into the name of each library that it copies.
    bundled = [Path(name).name for name in members if re.match(r"isotone\.libs/.", name)]
    patterns = ["*/" + re.sub(r"-[0-9a-f]{8}(?=\.)", "", name) for name in bundled]
    packages = sorted({package_with(pattern) for pattern in patterns + HEADERS})
    texts = {name: Path("/usr/share/doc", name, "copyright").read_bytes() for name in packages}
    for path in Path("/usr/share/common-licenses").iterdir():
        if any(bytes(path) in texts[name] for name in packages):
            texts[f"common-licenses/{path.name}"] = path.read_bytes()
    nanobind = next(file for file in metadata.files("nanobind") or [] if file.name == "LICENSE")
    return texts | {"nanobind": nanobind.read_binary()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheel", type=Path)
    wheel = parser.parse_args().wheel
    draft = wheel.with_suffix(".draft")
    with ZipFile(wheel) as old, ZipFile(draft, "w", ZIP_DEFLATED) as new:
        record_name = next(name for name in old.namelist() if name.endswith(".dist-info/RECORD"))
        record = old.read(record_name).decode()
        for member in old.infolist():
            if member.filename != record_name:
                new.writestr(member, old.read(member))
        for name, text in licences(old.namelist()).items():
            path = f"{Path(record_name).parent}/licenses/bundled/{name}"
            new.writestr(path, text)
            digest = base64.urlsafe_b64encode(hashlib.sha256(text).digest()).rstrip(b"=").decode()
            record += f"{path},sha256={digest},{len(text)}\n"
        new.writestr(record_name, record)
    draft.replace(wheel)


if __name__ == "__main__":
    main()
