"""Fails unless a wheel holds exactly the package's files: an unlisted folder drops out silently."""

import os
import sys
from pathlib import Path
from zipfile import ZipFile

ROOT = Path(__file__).parents[1]


def files_in_tree() -> set[str]:
    return {
        Path(folder, name).relative_to(ROOT).as_posix()
        for folder, _, names in os.walk(ROOT / "cuelist", followlinks=True)
        for name in names
        if not name.endswith(".pyc")
    }


def main(wheel_path: str) -> int:
    with ZipFile(wheel_path) as wheel:
        packed = {name for name in wheel.namelist() if ".dist-info/" not in name}
    tree = files_in_tree()
    for name in sorted(tree ^ packed):
        print(f"{name} is only in the {'tree' if name in tree else 'wheel'}")
    print(f"{len(tree & packed)} files are in both the wheel and the tree.")
    return int(tree != packed)


if __name__ == "__main__":
    raise SystemExit(main(sys.argv[1]))
