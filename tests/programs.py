"""Finding the real programs that some tests need."""

import os
import shutil

import pytest


def program(*names, folders=()):
    search = os.pathsep.join([os.environ.get("PATH", ""), *map(str, folders)])
    for name in names:
        if found := shutil.which(name, path=search):
            return found
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{names[0]} is not installed")
