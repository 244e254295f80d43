"""Reads compiled kernels, for faults that only the assembler's choice of registers can cause."""

import re
import shutil
import subprocess
import sysconfig
from pathlib import Path
from tempfile import NamedTemporaryFile

FROM_WHEEL = Path(sysconfig.get_path("purelib"), "nvidia/cu13/bin")


def disassemble(cubin):
    tool = shutil.which("nvdisasm", path=FROM_WHEEL) or "nvdisasm"
    with NamedTemporaryFile() as file:
        Path(file.name).write_bytes(cubin)
        listing = subprocess.check_output([tool, "--print-code", file.name], text=True)
    instructions = re.findall(r"\*/\s+(.+?)\s*;", listing)
    assert instructions
    return instructions


def overwritten_while_multiplied(instructions):
    """Those that write a register which a wgmma, not yet waited for, reads as its A."""
    in_use, faults = set(), []
    for text in instructions:
        if product := re.match(r"HGMMA\S* R\d+, R(\d+),", text):
            in_use.update(range(int(product[1]), int(product[1]) + 4))
        elif text.startswith("WARPGROUP.DEPBAR"):
            in_use.clear()
        elif write := re.match(r"(?:@\S+ )?(\S+) (?:P\w+, )?R(\d+),", text):
            width = 4 if ".128" in write[1] else 2 if re.search(r"\.64|WIDE|CS2R", write[1]) else 1
            if in_use & set(range(int(write[2]), int(write[2]) + width)):
                faults.append(text)
    return faults
