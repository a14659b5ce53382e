"""Draw the lesson's pictures by running its own code: python docs/lesson/draw.py"""

import contextlib
import re
import shutil
import tempfile
from importlib import resources
from pathlib import Path

from PIL import Image

here = Path(__file__).resolve().parent
page = (here.parent / "lesson.md").read_text(encoding="utf-8")
code = "\n".join(re.findall(r"^```python\n(.*?)^```", page, re.DOTALL | re.MULTILINE))
with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
    shutil.copy(str(resources.files("betahat") / "simulated_homes.csv"), "homes.csv")
    exec(code, {})
    for picture in Path().glob("*.png"):
        with Image.open(picture) as image:  # a palette makes it a third of the size
            small = image.convert("RGB").quantize(128, Image.Quantize.FASTOCTREE)
        small.save(here / picture.name, optimize=True)
