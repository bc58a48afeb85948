// A sparse product runs in one of two ways. With tall blocks, its vectors run down a block. With
// short ones they run across the rows of the dense operand, which is transposed for that, as is the
// result.

#include <algorithm>
#include <cmath>

#include "compiler/graph/builder.h"
#include "compiler/graph/rewrite.h"
#include "compiler/ops/contraction.h"
#include "compiler/passes/passes.h"
#include "compiler/schedule/estimate.h"

namespace ferry {
namespace {

// Each in the time of one vector's multiply-add in a dense product, as measured with AVX-512.
constexpr double kCostDownBlocks = 1.7;
constexpr double kCostAcrossRows = 2.3;
constexpr double kCostOfTransposing = 3;  // One element.
constexpr double kCostOfStreaming = 8;    // One vector of weights from main memory.
constexpr double kLeastGain = 1.25;
// Fewer weights cost too little to matter.
constexpr int64_t kFewestWeights = 4096;

bool RunsDownBlocks(const Size& height, const Size& rows, int lanes) {
  return !ProvablyAtMost(height, (lanes / 2) - 1) || ProvablyAtMost(rows, 2);
}

// x is [M, columns, width].
Value BlockProduct(Value x, Value blocks, Value table, const Size& rows, int lanes) {
  if (RunsDownBlocks(blocks.shape()[1], x.shape()[0], lanes))
    return Apply("sparse_block_product", {x, blocks, table}, {{"rows", rows}});
  const Value product = Apply("sparse_block_product", {Transpose(x, {1, 2, 0}), blocks, table},
                              {{"rows", rows}, {"by_columns", 1}});
  return Transpose(product, {2, 0, 1});
}

// Constant weights, as a matrix with a row for each output.
class Matrix {
 public:
  Matrix(const Tensor& weights, int64_t rows, bool is_transposed)
      : values_(weights.As<float>()),
        rows_(rows),
        columns_(weights.elements() / rows),
        is_transposed_(is_transposed) {}

  // The height of the blocks that make the fastest product with so many rows, or 0 for none.
  int BestHeight(int64_t dense_rows, int lanes) const {
    const auto nonzero =
        static_cast<double>(std::ranges::count_if(values_, [](float w) { return w != 0; }));
    const auto all = static_cast<double>(values_.size());
    if (nonzero == 0 || nonzero * kCostDownBlocks * kLeastGain > all) return 0;
    const auto m = static_cast<double>(dense_rows);
    double least = all / lanes * std::max(m, kCostOfStreaming) / kLeastGain;
    int best = 0;
    for (const int height : {16, 8, 4, 1}) {
      if (rows_ % height != 0) continue;
      const auto blocks = static_cast<double>(Blocks(height).size());
      const double cost =
          RunsDownBlocks(height, dense_rows, lanes)
              ? blocks * std::ceil(1.0 * height / lanes) *
                    std::max(m * kCostDownBlocks, height > 1 ? kCostOfStreaming : 3)
              : (blocks * height * std::ceil(m / lanes) * kCostAcrossRows) +
                    (m * static_cast<double>(rows_ + columns_) * kCostOfTransposing);
      if (cost >= least) continue;
      least = cost;
      best = height;
    }
    return best;
  }

  // x is [M, columns].
  Value Multiply(Value x, int height, int lanes) const {
    const std::vector<Block> blocks = Blocks(height);
    const int64_t rows = rows_ / height;
    Tensor data(DType::kFloat32, {std::ssize(blocks), height, 1});
    std::vector<int64_t> table(2 * rows);
    for (int64_t entry = 0; const auto& [row, column] : blocks) {
      if (table[rows + row]++ == 0) table[row] = entry;
      table.push_back(column);
      for (int i = 0; i < height; ++i)
        data.AsMutable<float>()[(entry * height) + i] = At((row * height) + i, column);
      ++entry;
    }
    Graph& graph = x.graph();
    return BlockProduct(
        Reshape(x, {x.shape()[0], columns_, 1}), graph.AddConstant(data),
        graph.AddConstant(Tensor::FromInts(DType::kInt32, {std::ssize(table)}, table)), rows,
        lanes);
  }

 private:
  struct Block {
    int64_t row, column;
  };

  float At(int64_t row, int64_t column) const {
    return values_[is_transposed_ ? (column * rows_) + row : (row * columns_) + column];
  }

  // Those with anything but 0, row by row.
  std::vector<Block> Blocks(int height) const {
    std::vector<Block> blocks;
    for (int64_t row = 0; row < rows_ / height; ++row) {
      for (int64_t column = 0; column < columns_; ++column) {
        int i = 0;
        while (i < height && At((row * height) + i, column) == 0) ++i;
        if (i < height) blocks.push_back({row, column});
      }
    }
    return blocks;
  }

  const std::span<const float> values_;
  const int64_t rows_, columns_;
  const bool is_transposed_;
};

bool IsPointwise(const Node& conv) {
  return Call(conv).Int("groups") == 1 &&
         std::ranges::all_of(ConvWindow(Call(conv)), [](const WindowAxis& w) {
           return w.taps == 1 && w.stride == 1 && w.pad_before == 0 && w.pad_after == 0;
         });
}

Value Pruned(const Node& node, const Values& in, int lanes, LayerNotes& notes) {
  const bool is_conv = node.Is("conv");
  if (is_conv ? !IsPointwise(node) : in[1].rank() != 2) return {};
  const Tensor* weights = in[1].constant();
  if (weights == nullptr || weights->dtype() != DType::kFloat32 ||
      weights->elements() < kFewestWeights)
    return {};
  const Permutation order = is_conv ? ChannelsLast(in[0].rank()) : IdentityOrder(in[0].rank());
  const Shape x = Permute(in[0].shape(), order);
  const Size rows = Product(DropLast(x, 1));
  const Matrix matrix(*weights, weights->dims()[is_conv ? 0 : 1], !is_conv);
  const int height = matrix.BestHeight(Typical(rows, x.size() > 2 ? x[0] : 1), lanes);
  if (height == 0) return {};
  notes.Add(node, absl::StrFormat("sparse, in %dx1 blocks", height));
  const Value product =
      matrix.Multiply(Reshape(Transpose(in[0], order), {rows, x.back()}), height, lanes);
  return Transpose(Reshape(product, Permute(node.types[0].shape, order)), Inverse(order));
}

}  // namespace

Graph FindSparse(const Graph& graph, const Target& target, LayerNotes& notes) {
  return Rewrite(graph, [&](Graph&, const Node& node, const Values& in) -> Values {
    const int lanes = target.Lanes(ComputeType(node.types[0].dtype));
    if (node.Is("sparse_block_product") && !Call(node).Flag("by_columns"))
      return {BlockProduct(in[0], in[1], in[2], Call(node).SizeOf("rows"), lanes)};
    const Value sparse =
        node.Is("matmul") || node.Is("conv") ? Pruned(node, in, lanes, notes) : Value();
    return sparse ? Values{sparse} : Values{};
  });
}

}  // namespace ferry
