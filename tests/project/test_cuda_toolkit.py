"""How the build treats a CUDA toolkit that it cannot use. Scripts stand in for nvcc."""

import os
import subprocess

import pytest
from project import ROOT


@pytest.fixture
def configure(tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(
        f'cmake_minimum_required(VERSION 3.20)\nproject(probe NONE)\ninclude("{ROOT}/cmake/cuda.cmake")\n'
    )

    def run(*flags, **variables):
        command = ["cmake", "-S", tmp_path, "-B", tmp_path / "build", "--log-level=NOTICE", *flags]
        done = subprocess.run(
            [*command, "-DSAMEBITS_CUDA=ON"], env=os.environ | variables, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stderr

    return run


def write_script(path, line):
    path.write_text(f"#!/bin/sh\n{line}\n")
    path.chmod(0o755)
    return str(path)


def is_looked_for(configure, folder):
    configure(CUDACXX=write_script(folder / "later", f"touch '{folder}/called'; exit 1"))
    return (folder / "called").exists()


def test_a_toolkit_that_is_installed_later_is_tried(configure, tmp_path):
    configure(CUDACXX=write_script(tmp_path / "nvcc", "exit 1"))
    assert is_looked_for(configure, tmp_path)


def test_an_old_toolkit_is_named_and_passed_over(configure, tmp_path):
    old = write_script(tmp_path / "nvcc", "echo 'Cuda compilation tools, release 11.8, V11.8.89'")
    assert "nvcc 11.8 is older than 12.3" in configure(f"-DCMAKE_CUDA_COMPILER={old}")
    assert is_looked_for(configure, tmp_path)
