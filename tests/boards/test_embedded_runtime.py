"""What `make runtime` puts in dist/, as an application uses it."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

import ferry
from benchmarks import emulators
from tests.client import models

EXAMPLE = Path(__file__).parents[2] / "examples" / "embedded" / "run_module.c"
COMPILERS = {
    "aarch64": "aarch64-linux-gnu-gcc",
    "armv7": "arm-linux-gnueabihf-gcc",
    "riscv64": "riscv64-linux-gnu-gcc",
    "x86-64": "gcc",
}


@pytest.fixture(
    params=[
        name if name == "riscv64" else pytest.param(name, marks=pytest.mark.everything)
        for name in COMPILERS
    ]
)
def architecture(request):
    return request.param


@pytest.fixture
def module(tmp_path):
    """One module for all four."""
    path = tmp_path / "model.ferry"
    targets = ["aarch64", "armv7", "riscv64", "x86-64-v2"]
    ferry.compile(models.dense().SerializeToString(), targets).save(path)
    return path


def test_the_static_library_runs_a_module(architecture, module):
    x = models.random(700, 33)
    like = [np.empty((700, 17), np.float32)]
    (y,) = emulators.run_embedded(architecture, module, [x], like, {"batch": 700})
    models.assert_dense(y, x)


def test_the_shared_library_links_by_pkg_config_and_reports_errors(architecture, module, tmp_path):
    libraries = emulators.DIST / architecture / "lib"
    environment = os.environ | {"PKG_CONFIG_LIBDIR": str(libraries / "pkgconfig")}
    query = ["pkg-config", "--cflags", "--libs", "ferry"]
    flags = subprocess.check_output(query, env=environment, text=True).split()
    program = tmp_path / "program"
    strict = ["-std=c99", "-Wall", "-Wextra", "-Werror", f"-Wl,-rpath,{libraries}"]
    subprocess.run([COMPILERS[architecture], *strict, EXAMPLE, *flags, "-o", program], check=True)

    command = [*emulators.command(architecture, "run_module")[:-1], program, module]
    listing = subprocess.check_output(command, text=True)
    assert listing.startswith(architecture)
    assert "input x: 32-bit [batch,33]" in listing
    contents = bytearray(module.read_bytes())
    contents[-1] ^= 1
    module.write_bytes(contents)
    for each in [command, [*emulators.command(architecture, "run_module"), module]]:
        result = subprocess.run(each, capture_output=True, text=True)
        assert (result.returncode, "damaged" in result.stderr) == (3, True), result.stderr


@pytest.mark.parametrize("file", ["lib/libferry.so", "run_module"])
def test_it_is_under_1_5_mb_stripped_shared_or_in_a_program(architecture, file, tmp_path):
    strip = COMPILERS[architecture].replace("gcc", "strip")
    subprocess.run(
        [strip, emulators.DIST / architecture / file, "-o", tmp_path / "out"], check=True
    )
    assert (tmp_path / "out").stat().st_size < 1.5e6


@pytest.mark.parametrize("library", ["libferry.a", "libferry.so"])
def test_a_library_shows_only_its_api_and_sets_no_handler(architecture, library):
    path = emulators.DIST / architecture / "lib" / library
    nm = [COMPILERS[architecture].replace("gcc", "nm"), "--format=just-symbols", path]
    nm += ["--dynamic"] if library.endswith(".so") else []
    defined = subprocess.check_output([*nm, "--extern-only", "--defined-only"], text=True).split()
    assert "ferry_run" in defined
    assert [name for name in defined if not name.startswith("ferry_")] == []
    used = subprocess.check_output([*nm, "--undefined-only"], text=True).split()
    assert not {"signal", "sigaction"} & {name.partition("@")[0] for name in used}
