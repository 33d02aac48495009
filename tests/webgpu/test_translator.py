"""The translator refuses by name what it cannot keep exact, and Chromium accepts all that it writes.

scripts/test_webgpu.sh and scripts/test_metal.sh check what the translations compute.
"""

import subprocess
import sys
from pathlib import Path

import pytest
from browsing import chromium
from project import BINARY, ROOT

GLSLC = Path(sys.prefix) / "vulkan" / "bin" / "glslc"
START = """#version 460
#include "common.glsl"
ARGUMENTS(sb_cs_rowwise);
layout(local_size_x = 64) in;
#define RESULT ROW(args.result, 0)[THREAD]
"""


def translate(folder, source):
    (folder / "pick.comp").write_text(START + source)
    includes = [f"-I{ROOT}/src/backend/compute/shaders", f"-I{BINARY.parent}/shaders"]
    assembly, output = folder / "pick.spvasm", folder / "sources.c"
    subprocess.run(
        [GLSLC, "--target-env=vulkan1.3", "-O0", "-S", *includes, folder / "pick.comp", "-o", assembly],
        check=True,
    )
    command = [sys.executable, "-B", "-m", "translator", "wgsl", "sources", output, assembly]
    done = subprocess.run(command, cwd=ROOT / "scripts", capture_output=True, text=True, check=False)
    assert output.exists() == (done.returncode == 0)
    return output.read_text() if output.exists() else done.stderr


@pytest.mark.parametrize(
    ("statement", "reason"),
    [
        ("RESULT = 1.0 / RESULT;", "OpFDiv"),
        ("RESULT = sqrt(RESULT);", "OpSqrt"),
        ("switch (args.mode) { case 1: RESULT = 1; }", "OpSwitch"),
        ("atomicAdd(Words(args.step).at[0], 1);", "OpAtomicIAdd"),
        ("Floats(packUint2x32(WordPairs(args.step).at[0])).at[0] = 1;", "an address that is no argument's"),
    ],
)
def test_what_has_no_exact_translation_fails_the_build(tmp_path, statement, reason):
    message = translate(tmp_path, f"void main() {{ {statement} }}")
    assert message.startswith("error: the shader pick has no translation to wgsl: %main")
    assert reason in message


def test_a_helper_reads_the_binding_of_each_caller(tmp_path):
    text = translate(
        tmp_path,
        """float first(uint64_t vector) { return Floats(vector).at[0]; }
        void main() { RESULT = first(args.norm.weight) + first(args.norm.bias); }""",
    )
    assert (
        text.count("fn f") - text.count("fn fence") - text.count("fn fused") - text.count("fn float_of") == 4
    )
    assert "load_word_0(t" in text
    assert "load_word_1(t" in text
    assert "3, {2, 4, 17}, 0x4, 0x4}" in text  # the last of three addresses is written, and is that of rows


def test_a_choice_between_floats_cannot_be_taken_for_a_maximum(tmp_path):
    text = translate(tmp_path, "void main() { RESULT = sb_relu(Floats(args.norm.bias).at[0]); }")
    [choice] = [line for line in text.splitlines() if "arguments.other_zero" in line]
    assert ") < (bitcast<f32>(" in choice


COMPILE = """async shaders => {
    const adapter = await navigator.gpu.requestAdapter();
    const device = await adapter.requestDevice();
    const errors = [];
    for (const [name, code] of Object.entries(shaders)) {
        const info = await device.createShaderModule({ code }).getCompilationInfo();
        errors.push(...info.messages.filter(each => each.type == "error").map(each => [name, each.message]));
    }
    return errors;
}"""


def test_chromium_accepts_every_shader(tmp_path):
    assert subprocess.check_output([BINARY.parent / "write_shaders", tmp_path], text=True) == ""
    shaders = {path.stem: path.read_text() for path in tmp_path.glob("*.wgsl")}
    shaders["unproven"] = shaders["attend"].replace("agreed(condition: bool)", "proven(condition: bool)")
    shaders["unproven"] += "fn agreed(condition: bool) -> bool { return condition; }"
    (tmp_path / "empty.html").write_text("")
    with chromium("--enable-unsafe-webgpu") as browser:
        page = browser.new_page()
        page.goto((tmp_path / "empty.html").as_uri())
        errors = page.evaluate(COMPILE, shaders)
    assert [name for name, _ in errors] == ["unproven"], errors
    assert "uniform control flow" in errors[0][1]
