import subprocess
from pathlib import Path

import numpy as np

import ferry
from tests.client import models

BUILD = Path(__file__).parents[2] / "build"
PROJECT = """cmake_minimum_required(VERSION 3.16)
project(Outside CXX)
find_package(TensorFerry 0.1 CONFIG REQUIRED)
add_executable(outside main.cc)
target_link_libraries(outside PRIVATE TensorFerry::runtime)
"""
MAIN = """#include <ferry.h>
#include <iostream>
#include <vector>
int main(int, char** argv) {
  FerryModel* model;
  std::vector<float> x(33, 1), y(17);
  int64_t x_shape[] = {1, 33}, y_shape[] = {1, 17};
  DLTensor in = {x.data(), {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, x_shape};
  DLTensor out = {y.data(), {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, y_shape};
  if (ferry_load_file(argv[1], nullptr, &model) || ferry_run(model, &in, 1, &out, 1)) return 1;
  std::cout.precision(9);
  for (float each : y) std::cout << each << " ";
}
"""


def test_an_outside_project_builds_against_an_installation_that_was_moved(tmp_path):
    def run(*command):
        return subprocess.check_output(command, cwd=tmp_path, text=True)

    run("cmake", "--install", BUILD, "--prefix", tmp_path / "first")
    prefix = (tmp_path / "first").rename(tmp_path / "moved")
    for program in ("ferry", "ferry-agent", "ferry-server"):
        assert run(prefix / "bin" / program, "--version") == f"{program} {ferry.__version__}\n"
    (tmp_path / "CMakeLists.txt").write_text(PROJECT)
    (tmp_path / "main.cc").write_text(MAIN)
    run("cmake", "-S", ".", "-B", "out", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", "out")
    run(prefix / "bin/ferry", "compile", models.save(models.dense(), tmp_path / "m.onnx"))
    y = np.float32([run("out/outside", "m.ferry").split()])
    models.assert_dense(y, np.ones((1, 33), np.float32))
