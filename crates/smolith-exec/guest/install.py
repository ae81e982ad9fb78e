"""Installs with pip whichever of its arguments cannot be imported."""

import importlib.util
import subprocess
import sys

# Packages that are installed under another name than they are imported by.
PROJECTS = {
    "Bio": "biopython",
    "Crypto": "pycryptodome",
    "PIL": "pillow",
    "bs4": "beautifulsoup4",
    "cv2": "opencv-python-headless",
    "dateutil": "python-dateutil",
    "docx": "python-docx",
    "fitz": "pymupdf",
    "mpl_toolkits": "matplotlib",
    "pptx": "python-pptx",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
    "yaml": "pyyaml",
}

wanted = [name for name in sys.argv[1:] if name not in sys.stdlib_module_names]
if missing := [PROJECTS.get(name, name) for name in wanted if importlib.util.find_spec(name) is None]:
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-cache-dir", "--disable-pip-version-check"]
    sys.exit(subprocess.call([*pip, *missing], stdout=sys.stderr))
