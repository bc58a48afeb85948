find_package(nlohmann_json CONFIG REQUIRED)

ferry_library(ferry_client
  SOURCES
    bench/cells.cc
    bench/entries.cc
    bench/formats.cc
    bench/gate.cc
    bench/measure.cc
    bench/prepare.cc
    bench/ratio.cc
    bench/records.cc
    bench/suite.cc
    bench/turns.cc
    bench/warnings.cc
    build_id.cc
    check/check.cc
    check/compare.cc
    check/locate.cc
    fleet.cc
    fleet_json.cc
    history.cc
    json.cc
    manifest_summary.cc
    model.cc
    module_cache.cc
    op_summary.cc
    profile/ceiling.cc
    profile/formats.cc
    profile/profile.cc
    profile/trial_times.cc
    quantise/measure.cc
    quantise/quantise.cc
    quantise/report.cc
    quantise/sample_files.cc
    quantise/samples.cc
    serving/json.cc
    serving/load.cc
    serving/publish.cc
    session.cc
    session_state.cc
    ssh/agent_file.cc
    ssh/ssh_tunnel.cc
    ssh/subprocess.cc
    top_classes.cc
    tune/formats.cc
    tune/records.cc
    tune/search.cc
    tune/tuner.cc
  PUBLIC ferry_arrays ferry_compiler ferry_rpc ferry_rpc_serving ferry_runtime
  PRIVATE ferry_hash ferry_store nlohmann_json::nlohmann_json)
# The cache of compiled modules tells builds of the compiler apart by this id.
target_link_options(ferry_client INTERFACE LINKER:--build-id)
set_source_files_properties(ssh/agent_file.cc PROPERTIES
                            COMPILE_DEFINITIONS FERRY_DIST="${PROJECT_SOURCE_DIR}/dist")

find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
pkg_check_modules(libexif REQUIRED IMPORTED_TARGET libexif)
# Apart from the rest, so that the Python package needs none of these.
ferry_library(ferry_images
  SOURCES images/image.cc images/jpeg.cc images/png.cc images/preprocess.cc images/resample.cc
  PUBLIC ferry_arrays
  PRIVATE absl::cleanup JPEG::JPEG PkgConfig::libexif PNG::PNG)
ferry_hot_sources(images/resample.cc)

add_subdirectory(cli)
add_subdirectory(python)
