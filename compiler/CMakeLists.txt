# The two intermediate representations, and the operators that join them.
ferry_library(ferry_ir
  SOURCES
    graph/builder.cc
    graph/expand.cc
    graph/gradient.cc
    graph/graph.cc
    graph/include.cc
    graph/interpreter.cc
    graph/op.cc
    graph/rewrite.cc
    graph/specialize.cc
    graph/text_parser.cc
    graph/text_printer.cc
    graph/text_scanner.cc
    graph/verifier.cc
    loop/builder.cc
    loop/cells.cc
    loop/evaluate.cc
    loop/expr.cc
    loop/formulas.cc
    loop/half.cc
    loop/index.cc
    loop/math.cc
    loop/print.cc
    loop/rewrite.cc
    loop/stmt.cc
    loop/words.cc
    ops/bits.cc
    ops/blocks.cc
    ops/contraction.cc
    ops/control.cc
    ops/deformable.cc
    ops/elementwise.cc
    ops/fill.cc
    ops/indexing.cc
    ops/layers.cc
    ops/layout.cc
    ops/loss.cc
    ops/movement.cc
    ops/norm.cc
    ops/pad.cc
    ops/panels.cc
    ops/pool.cc
    ops/quantised.cc
    ops/reduction.cc
    ops/registry.cc
    ops/relations.cc
    ops/resize.cc
    ops/sparse.cc
    ops/structural.cc
    ops/transposed_conv.cc
    ops/window.cc
    ops/winograd.cc
    ops/winograd_matrices.cc
    ops/winograd_steps.cc
  PUBLIC ferry_common)
ferry_hot_sources(loop/cells.cc loop/evaluate.cc)

add_subdirectory(onnx)

find_package(glslang CONFIG REQUIRED)
find_package(LLVM 19.1 CONFIG REQUIRED)
find_library(LLD_ELF lldELF HINTS ${LLVM_LIBRARY_DIR} REQUIRED)
find_library(LLD_COMMON lldCommon HINTS ${LLVM_LIBRARY_DIR} REQUIRED)

ferry_library(ferry_compiler
  SOURCES
    codegen/llvm/arithmetic.cc
    codegen/llvm/cpu_emitter.cc
    codegen/llvm/cuda_emitter.cc
    codegen/llvm/emitter.cc
    codegen/llvm/helpers.cc
    codegen/llvm/link.cc
    codegen/llvm/machine_code.cc
    codegen/llvm/ptx.cc
    codegen/llvm/shared_object.cc
    codegen/llvm/words.cc
    codegen/lower.cc
    codegen/source/dialect.cc
    codegen/source/glsl.cc
    codegen/source/glsl_arithmetic.cc
    codegen/source/glsl_library.cc
    codegen/source/glsl_memory.cc
    codegen/source/glslang.cc
    codegen/source/opencl.cc
    codegen/source/opencl_arithmetic.cc
    codegen/source/printer.cc
    codegen/source/writer.cc
    compile.cc
    dump.cc
    import.cc
    module_builder.cc
    passes/assign_layouts.cc
    passes/chain_kernels.cc
    passes/find_sparse.cc
    passes/fold_constants.cc
    passes/fold_scales.cc
    passes/fuse.cc
    passes/grouping.cc
    passes/match.cc
    passes/match_signs.cc
    passes/merge_projections.cc
    passes/pack_bits.cc
    passes/pack_codes.cc
    passes/pack_contractions.cc
    passes/pack_integers.cc
    passes/packing.cc
    passes/pipeline.cc
    passes/plan_memory.cc
    passes/recognise.cc
    passes/run_in_integers.cc
    passes/simplify.cc
    passes/split_at_control.cc
    passes/split_reductions.cc
    passes/store_as_half.cc
    program_builder.cc
    quantise/distribution.cc
    quantise/layers.cc
    quantise/nudge.cc
    quantise/plan.cc
    quantise/streams.cc
    quantise/weights.cc
    reference.cc
    schedule/config.cc
    schedule/cpu/chain.cc
    schedule/cpu/contraction.cc
    schedule/cpu/depthwise.cc
    schedule/cpu/lines.cc
    schedule/cpu/loop_nest.cc
    schedule/cpu/product_loops.cc
    schedule/cpu/sparse.cc
    schedule/cpu/tile.cc
    schedule/cpu/winograd.cc
    schedule/depthwise_tile.cc
    schedule/fused_kernel.cc
    schedule/gpu/contraction.cc
    schedule/gpu/depthwise.cc
    schedule/gpu/loop_nest.cc
    schedule/gpu/tile.cc
    schedule/gpu/windows.cc
    schedule/iteration.cc
    schedule/kernel_class.cc
    schedule/multiply_adds.cc
    schedule/product.cc
    schedule/reductions.cc
    schedule/schedule.cc
    schedule/strips.cc
    schedule/update.cc
    target/cpu_targets.cc
    target/gpu_targets.cc
    target/target.cc
    trials.cc
  PUBLIC ferry_ir
  PRIVATE ferry_hash ferry_onnx ${LLD_ELF} ${LLD_COMMON} LLVM z zstd
    glslang::SPIRV glslang::glslang glslang::glslang-default-resource-limits)
ferry_hot_sources(quantise/distribution.cc quantise/weights.cc)
target_include_directories(ferry_compiler SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
