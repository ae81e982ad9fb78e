"""Writes a tar of the running Python, for `docker import`. Its pip, from the folder in argv, can install `tiny`."""

import glob
import io
import os
import re
import subprocess
import sys
import tarfile
import zipfile

standard = os.path.dirname(os.__file__)
programs = [sys.executable, *glob.glob(f"{standard}/lib-dynload/*.so")]
libraries = set(re.findall(r"(/\S+) \(0x", subprocess.check_output(["ldd", *programs], text=True)))
unwanted = re.compile(r"/(test|config-[^/]*|EXTERNALLY-MANAGED|sitecustomize.py)$")

wheel = io.BytesIO()
with zipfile.ZipFile(wheel, "w") as archive:
    archive.writestr("tiny.py", "SIZE = 1")
    archive.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n")
    archive.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
    archive.writestr("tiny-1.dist-info/RECORD", "")

with tarfile.open(fileobj=sys.stdout.buffer, mode="w|", dereference=True) as tar:
    for path in [sys.executable, standard, *libraries]:
        tar.add(path, filter=lambda entry: None if unwanted.search(entry.name) else entry)
    tar.add(sys.argv[1], "usr/lib/python3/dist-packages/pip")
    folder = tarfile.TarInfo("tmp")
    folder.type, folder.mode = tarfile.DIRTYPE, 0o1777
    tar.addfile(folder)
    entry = tarfile.TarInfo("wheels/tiny-1-py3-none-any.whl")
    entry.size = wheel.seek(0, os.SEEK_END)
    tar.addfile(entry, io.BytesIO(wheel.getvalue()))
