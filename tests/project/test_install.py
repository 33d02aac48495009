"""What `cmake --install` gives C programs and shells. The examples are built against it, and run."""

import json
import os
import re
import shlex
import shutil
import subprocess

import numpy as np
import pytest
from chat_models import write_model
from embedding import assert_same_bits, embed, write_tiny_bert
from headers import FUNCTIONS, HEADERS
from hub_fixtures import MODEL, cache, hub  # noqa: F401
from media_fixtures import clips, pipeline  # noqa: F401
from project import BINARY, ROOT

# ruff: noqa: F811


def output_of(*command, **options):
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0 and not done.stderr, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """It is moved after installing, so nothing in it can rely on where it was."""
    folder = tmp_path_factory.mktemp("install")
    output_of("cmake", "--install", BINARY.parent, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


@pytest.fixture(scope="module")
def libraries(prefix):
    return next(prefix.rglob("libsamebits.so")).parent


@pytest.fixture(scope="module")
def examples(prefix):
    source = shutil.copytree(ROOT / "examples", prefix.parent / "examples")
    output_of("cmake", "-S", source, "-B", source / "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    output_of("cmake", "--build", source / "build")
    return source / "build"


@pytest.fixture(scope="module")
def generation(cli, tmp_path_factory):
    """The arguments of examples/generate.c, and what it must print."""
    model = write_model(tmp_path_factory.mktemp("example") / "model.gguf")
    unfiltered = ["--top-k", 0, "--top-p", 1, "--min-p", 0]
    expected = cli("run", "-m", model, "-p", "Once", "-n", 32, "-s", 1, *unfiltered).stdout
    assert len(expected) > 8
    return [model, "Once"], expected


def check_generation(program, generation, **options):
    """Random tokens are no UTF-8, which the command repairs."""
    arguments, expected = generation
    assert output_of(program, *arguments, errors="replace", **options) == expected.replace("\r", "\n")


def test_the_generation_example(examples, libraries, generation):
    check_generation(examples / "example_generate", generation)
    assert str(libraries / "libsamebits.so.0") in output_of("ldd", examples / "example_generate")


def test_the_embedding_example(cli, examples, tmp_path):
    folder = write_tiny_bert(tmp_path)
    printed = output_of(examples / "example_embed", folder, "Kantō")
    assert_same_bits(np.float32(printed.split()), embed(cli, folder, ["Kantō"])[0])


@pytest.mark.parametrize("way", ["cmake", "cmake, static", "pkg-config", "pkg-config, static"])
def test_a_program_opens_a_model_from_the_hub(cli, prefix, libraries, examples, hub, tmp_path, way):
    folder, program, static = write_tiny_bert(tmp_path / "bert"), tmp_path / "user", "static" in way
    hub.files = {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*.*")}
    env = os.environ | {"PKG_CONFIG_PATH": str(libraries / "pkgconfig"), "LD_LIBRARY_PATH": str(libraries)}
    if way == "cmake":
        program = examples / "example_embed"
    elif way == "cmake, static":
        program = build_with_cmake(prefix, tmp_path, "embed", "samebits::hub_static")
    else:
        build_with_pkg_config(program, "embed", "samebits-hub", static, env)
    assert ("libsamebits" in output_of("ldd", program, env=env)) != static
    printed = output_of(program, MODEL, "Kantō", env=env)
    assert_same_bits(np.float32(printed.split()), embed(cli, folder, ["Kantō"])[0])


def test_the_transcription_example(cli, examples, whisper, clips):
    expected = cli("transcribe", "-m", whisper, "--format", "srt", clips[0]).stdout
    assert "-->" in expected and output_of(examples / "example_transcribe", whisper, clips[0]) == expected


def test_the_image_example(cli, examples, pipeline, tmp_path):
    cli("image", "-m", pipeline, "-p", "a cat", "-W", 256, "-H", 256, "-s", 1, "-o", tmp_path / "cli.png")
    output_of(examples / "example_image", pipeline, "a cat", tmp_path / "example.png")
    assert (tmp_path / "example.png").read_bytes() == (tmp_path / "cli.png").read_bytes()


@pytest.mark.parametrize("name", ["generate", "embed", "transcribe", "image"])
def test_examples_report_a_missing_file(examples, tmp_path, name):
    command = [examples / f"example_{name}", "absent", "absent", *["out.png"] * (name == "image")]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 1 and "absent" in done.stderr


def build_with_cmake(prefix, tmp_path, example, library):
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.20)
        project(user C)
        find_package(samebits 99 QUIET)
        if(samebits_FOUND)
          message(FATAL_ERROR "a version that is too old was taken")
        endif()
        find_package(samebits 0.1 REQUIRED)
        add_executable(user "{ROOT}/examples/{example}.c")
        target_link_libraries(user PRIVATE {library})
    """)
    output_of("cmake", "-S", tmp_path, "-B", tmp_path / "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    output_of("cmake", "--build", tmp_path / "build")
    return tmp_path / "build/user"


def build_with_pkg_config(program, example, package, static, env):
    flags = output_of("pkg-config", "--cflags", "--libs", *["--static"] * static, package, env=env)
    flags = re.sub(r"-l(samebits\S*)", r"-l:lib\1.a", flags) if static else flags
    output_of("cc", ROOT / f"examples/{example}.c", *flags.split(), "-o", program)


def test_cmake_checks_the_version_and_links_statically(prefix, generation, tmp_path):
    program = build_with_cmake(prefix, tmp_path, "generate", "samebits::static")
    assert not re.search("libsamebits|libcurl", output_of("ldd", program))
    check_generation(program, generation)


@pytest.mark.parametrize("static", [False, True])
def test_pkg_config(cli, libraries, generation, tmp_path, static):
    env = os.environ | {"PKG_CONFIG_PATH": str(libraries / "pkgconfig"), "LD_LIBRARY_PATH": str(libraries)}
    assert output_of("pkg-config", "--modversion", "samebits", env=env).strip() in cli("--version").stdout
    build_with_pkg_config(tmp_path / "user", "generate", "samebits", static, env)
    assert ("libsamebits" in output_of("ldd", tmp_path / "user")) != static
    check_generation(tmp_path / "user", generation, env=env)


@pytest.mark.parametrize("name", ["libsamebits.so", "libsamebits-hub.so"])
def test_a_shared_library_is_versioned_and_exports_its_public_functions_alone(cli, libraries, name):
    shared, is_hub = libraries / name, "hub" in name
    assert shared.resolve().name == f"{name}.{cli('--version').stdout.split()[1]}"
    linkage = output_of("readelf", "-d", shared)
    assert f"Library soname: [{name}.0]" in linkage and ("libcurl" in linkage) == is_hub
    exported = output_of("nm", "--dynamic", "--defined-only", "--format=just-symbols", shared).split()
    expected = [function for function in FUNCTIONS if function.startswith("samebits_hub_") == is_hub]
    assert len(FUNCTIONS) > 70 and sorted(exported) == sorted(expected)


@pytest.mark.parametrize("language", [["-xc", "-std=c99"], ["-xc++", "-std=c++11"]])
def test_each_header_stands_alone(prefix, language):
    for header in HEADERS:
        installed = prefix / header.relative_to(ROOT)
        output_of("clang", *language, "-Wall", "-Wextra", "-pedantic", "-fsyntax-only", installed)


def test_nothing_names_the_checkout(prefix):
    texts = [*prefix.rglob("*.cmake"), *prefix.rglob("*.pc")]
    assert len(texts) >= 3 and not [path for path in texts if f"{ROOT}/" in path.read_text()]


@pytest.fixture(scope="module")
def flags_in_help(prefix):
    """For each command."""
    program = prefix / "bin/samebits"
    commands = re.findall(r"^  ([a-z]+)  ", output_of(program, "--help"), re.M)
    assert {"run", "embed", "transcribe", "image"} <= set(commands)
    helps = {command: output_of(program, command, "--help") for command in commands}
    names = {command: re.findall(r"^  (-[\w-]+(?:, -[\w-]+)*)", helps[command], re.M) for command in commands}
    return {command: ", ".join(names[command]).split(", ") for command in commands}


def test_the_licence_and_the_credits_are_installed(prefix):
    for name in ("LICENSE", "NOTICE"):
        assert (prefix / "share/doc/samebits" / name).read_bytes() == (ROOT / name).read_bytes()


def test_the_man_page_has_every_flag(prefix, flags_in_help):
    page = prefix / "share/man/man1/samebits.1"
    shown = output_of("groff", "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=400n", page)
    sections = dict(re.findall(r"^   samebits (\w+)(.*?)(?=^ {0,3}\S)", shown, re.M | re.S))
    assert list(sections) == list(flags_in_help)
    for command, flags in flags_in_help.items():
        assert set(flags) <= set(re.findall(r"-[\w-]+", sections[command]))


def complete_in_bash(prefix, lines):
    script = f"source {prefix}/share/bash-completion/completions/samebits.bash\n"
    for line in lines:
        words = line.split(" ")
        script += f"COMP_WORDS=({line}) COMP_CWORD={len(words) - 1} COMPREPLY=()\n"
        script += f"_samebits samebits '{words[-1]}' '{words[-2]}'; echo \"${{COMPREPLY[*]}}\"\n"
    return output_of("bash", "-c", script)


def complete_in_fish(prefix, lines):
    script = f"source {prefix}/share/fish/vendor_completions.d/samebits.fish\n"
    for line in lines:
        script += f"echo (complete -C {json.dumps(line)} | string split -f 1 \\t)\n"
    return output_of("fish", "--no-config", "-c", script, env=os.environ | {"HOME": str(prefix.parent)})


def complete_in_zsh(prefix, lines):
    """Completes each line in a shell on a terminal, whose compadd only records the matches.

    The line editor does all of them as it starts and then exits, since typing into it now and then hangs.
    """
    log = prefix.parent / "matches"
    (prefix.parent / ".zshrc").write_text(f"""
        fpath=({prefix}/share/zsh/site-functions $fpath)
        autoload compinit && compinit -u -D
        compadd() {{
            local -a found
            if [[ ${{@[1,(i)(-|--)]}} == *-(O|A|D)\\ * ]]; then builtin compadd "$@"; return; fi
            builtin compadd -O found "$@"
            print -rn -- "$found " >>{log}
        }}
        zle-line-init() {{
            for BUFFER in {shlex.join(lines)}; do CURSOR=$#BUFFER; zle complete-word; echo >>{log}; done
            exit
        }}
        zle -N zle-line-init
    """)
    screen, terminal = os.openpty()
    options = {"stdin": terminal, "stdout": terminal, "stderr": terminal, "start_new_session": True}
    variables = os.environ | {"ZDOTDIR": str(prefix.parent), "TERM": "vt100"}
    subprocess.run(["zsh", "-d", "-i"], env=variables, timeout=300, check=True, **options)
    os.close(terminal)
    os.close(screen)
    return log.read_text()


@pytest.mark.parametrize("complete", [complete_in_bash, complete_in_fish, complete_in_zsh])
def test_completions(prefix, flags_in_help, complete):
    expected = {
        "samebits tr": {"transcribe"},
        "samebits run --device s": {"scalar"},
        "samebits transcribe --format ": {"txt", "json", "srt", "vtt"},
    }
    for command, flags in flags_in_help.items():
        expected[f"samebits {command} --"] = {flag for flag in flags if flag.startswith("--")}
    offered = [set(line.split()) for line in complete(prefix, expected).splitlines()]
    assert dict(zip(expected, offered, strict=True)) == expected
