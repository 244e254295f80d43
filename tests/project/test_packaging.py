"""What is installed, and what importing it costs."""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def python(script, folder=ROOT):
    return subprocess.run(
        [sys.executable, "-c", script], cwd=folder, capture_output=True, text=True, check=False
    )


def test_every_folder_of_python_is_a_listed_package():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
    folders = {
        ".".join(Path(folder).relative_to(ROOT).parts)
        for folder, _, names in os.walk(ROOT / "cuelist", followlinks=True)
        if any(name.endswith(".py") for name in names)
    }
    assert folders == set(settings["packages"])


@pytest.mark.parametrize("folder", ["engine", "ops", "kernels_cu"])
def test_a_folder_cannot_be_imported_under_a_second_name(folder):
    assert (
        f"ImportError: Import this folder as cuelist.{folder}" in python(f"import {folder}").stderr
    )


def test_a_clone_without_symbolic_links_works(tmp_path):
    links = ("engine", "ops", "kernels_cu")
    shutil.copytree(ROOT / "cuelist", tmp_path / "cuelist", ignore=shutil.ignore_patterns(*links))
    for name in links:
        shutil.copytree(ROOT / name, tmp_path / name)
        (tmp_path / "cuelist" / name).write_text(f"../{name}")  # as git writes it
    done = python(
        "import cuelist as cl, cuelist.kernels_cu as kernels\n"
        "with cl.Engine('cpu'): print(cl.ones(3).sum().item(), bool(kernels.sources()))\n"
        "print(cl.engine.__file__)",
        tmp_path,
    )
    assert done.stdout.splitlines() == ["3.0 True", str(tmp_path / "engine" / "__init__.py")]


def test_a_product_on_the_cpu_loads_nothing_heavy():
    done = python(
        "import sys, cuelist as cl\n"
        "with cl.Engine('cpu'): print((cl.ones(3) @ cl.ones(3)).item())\n"
        "print(sorted({'cuda', 'matplotlib', 'rich', 'torch'} & set(sys.modules)))"
    )
    assert (done.stdout, done.stderr) == ("3.0\n[]\n", "")


def test_the_commands_work_without_the_cuda_bindings():
    done = python(
        "import sys; sys.modules['cuda'] = None\n"
        "from cuelist._tools.cli.main import main\n"
        "sys.exit(main(['info']) or main(['tutorial', '--device', 'cpu', '--checks-only']))"
    )
    assert done.returncode == 0
    assert "bindings cannot be imported" in done.stdout and "All checks passed" in done.stdout
