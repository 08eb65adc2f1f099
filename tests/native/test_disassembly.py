"""What the compiler made of native/ for a Raspberry Pi."""

import re
import subprocess

import pytest

from tests.native.builds import SOURCES


def tool(name, *arguments):
    return subprocess.check_output([f"aarch64-linux-gnu-{name}", *arguments], text=True)


@pytest.fixture(scope="module")
def functions(arm_driver):
    """The address and text of each instruction, by function."""
    objects = [arm_driver.with_name(f"{source.stem}.o") for source in SOURCES]
    listing = tool("objdump", "-d", "--no-show-raw-insn", *objects)
    found = {}
    for name, body in re.findall(r"^\w+ <(\w+)[\w.]*>:\n((?:.+\n)+)", listing, re.MULTILINE):
        lines = re.findall(r"^ *(\w+):\t(.*)", body, re.MULTILINE)
        found.setdefault(name, []).append([(int(address, 16), text) for address, text in lines])
    return found


def in_loops(instructions):
    """The instructions that lie between a backward branch and its target."""
    branches = ((end, re.match(r"(?:b|b\.\w+|[ct]bn?z)\t.*?(\w+) <", text)) for end, text in instructions)
    loops = [(int(branch[1], 16), end) for end, branch in branches if branch]
    return [text for address, text in instructions if any(start <= address <= end for start, end in loops)]


@pytest.mark.parametrize(
    "name", ["transform", "find_peaks", "spectrogram", "viterbi", "denoise", "mel_picture", "dot_rows"]
)
def test_the_hot_loops_do_their_arithmetic_four_floats_at_a_time(functions, name):
    looped = [text for copy in functions[name] for text in in_loops(copy)]
    arithmetic = [text for text in looped if re.match(r"f(add|sub|mul|ml[as]|n?madd|n?msub|max)\t", text)]
    vector = [text for text in arithmetic if ".4s" in text]
    assert any(text.startswith("fmla") for text in vector)
    assert len(vector) >= 0.6 * len(arithmetic)  # what is done once for each peak stays scalar


def test_every_instruction_exists_on_a_cortex_a53(functions, tmp_path):
    # The assembler knows the CPU, and so this covers the paths that no test reaches under qemu.
    texts = {text for copies in functions.values() for copy in copies for _, text in copy}
    source = tmp_path / "again.s"
    source.write_text("".join(re.sub(r"\w+ <.*", ".", text) + "\n" for text in sorted(texts)))
    assert len(texts) > 1000
    tool("as", "-mcpu=cortex-a53", source, "-o", tmp_path / "again.o")

    source.write_text("sdot v0.4s, v1.16b, v2.16b\n")
    with pytest.raises(subprocess.CalledProcessError):
        tool("as", "-mcpu=cortex-a53", source, "-o", tmp_path / "again.o")


def test_only_creating_and_destroying_touch_the_heap(arm_driver):
    listing = tool("objdump", "-dr", *arm_driver.parent.glob("*.o"))
    bodies = re.findall(r"^\w+ <([\w.]+)>:\n((?:.+\n)+)", listing, re.MULTILINE)
    users = {
        name for name, body in bodies if re.search(r"R_AARCH64_\w+\s+(\w*alloc|\w*memalign|free)\b", body)
    }
    assert users == {
        f"bw_{what}_{how}" for what in ("tracker", "onsets", "mixer") for how in ("create", "destroy")
    }
