// Weights that are quantised by themselves stay as codes of 4 or 8 bits, in panels that a product
// of floats unpacks in its registers. Any that it cannot take become floats.

#include <algorithm>
#include <bit>
#include <cmath>

#include "compiler/graph/builder.h"
#include "compiler/graph/interpreter.h"
#include "compiler/graph/rewrite.h"
#include "compiler/passes/packing.h"
#include "compiler/passes/passes.h"

namespace ferry {
namespace {

// PanelFormat adds a zero to 2^23, where only whole numbers are exact.
bool IsWholeAndSmall(float zero) { return zero == std::floor(zero) && zero >= 0 && zero < 4096; }

bool AreConstant(const Values& values) {
  return std::ranges::all_of(values, [](Value v) { return v.constant() != nullptr; });
}

// A dequantize_blocks of constants [K, N], in blocks along K.
class Weights {
 public:
  explicit Weights(const Node& node)
      : codes_(*node.inputs[0].constant()),
        scales_(*node.inputs[1].constant()),
        zeros_(*node.inputs[2].constant()),
        depth_(codes_.dims()[0]),
        columns_(codes_.dims()[1]),
        block_(Call(node).Int("block")) {
    int high = 0;
    for (int64_t i = 0; i < codes_.elements(); ++i) {
      low_ = std::min(low_, Code(i));
      high = std::max(high, Code(i));
    }
    for (const float zero : zeros_.As<float>()) {
      if (zero < static_cast<float>(low_) && zero >= -128) low_ = static_cast<int>(zero);
    }
    format_ = {PanelFormat::Kind::kCodes, high - low_ < 16 ? 4 : 8, block_};
    // The only block may be filled out.
    if (block_ >= depth_) format_.block = CeilDiv(depth_, 8).offset() * 8;
    const std::span<const float> zeros = zeros_.As<float>();
    fits_ = high - low_ < 256 && format_.block % format_.codes_per_word() == 0 &&
            std::ranges::all_of(zeros, [&](float zero) { return IsWholeAndSmall(Raised(zero)); });
    if (fits_ && std::ranges::min(zeros) == std::ranges::max(zeros))
      format_.zero = static_cast<int>(Raised(zeros[0]));
  }

  bool fits() const { return fits_; }
  const PanelFormat& format() const { return format_; }

  Tensor Panels(int width) const {
    const int64_t rows = format_.RowsFor(depth_).offset();
    Tensor panels(DType::kInt32, {CeilDiv(columns_, width).offset(), rows, width});
    const std::span<uint32_t> words = panels.AsMutable<uint32_t>();
    std::ranges::fill(words, 0);
    const int per_word = format_.codes_per_word();
    for (int64_t k = 0; k < depth_; ++k) {
      const int64_t block = k / format_.block;
      const int64_t header = block * format_.block_rows();
      const int64_t row = (k / per_word) + ((block + 1) * format_.header_rows());
      const int64_t shift = k % per_word * format_.bits;
      const bool starts_block = k % format_.block == 0;
      for (int64_t first = 0; first < columns_; first += width) {
        const auto at = [&](int64_t r, int64_t n) -> uint32_t& {
          return words[(first * rows) + (r * width) + n - first];
        };
        for (int64_t n = first; n < std::min(first + width, columns_); ++n) {
          at(row, n) |= static_cast<uint32_t>(Code((k * columns_) + n) - low_) << shift;
          if (!starts_block) continue;
          at(header, n) = std::bit_cast<uint32_t>(Parameter(scales_, block, n));
          if (!format_.zero)
            at(header + 1, n) = std::bit_cast<uint32_t>(Raised(Parameter(zeros_, block, n)));
        }
      }
    }
    return panels;
  }

 private:
  int Code(int64_t i) const {
    return is_signed_ ? int{codes_.As<int8_t>()[i]} : int{codes_.As<uint8_t>()[i]};
  }
  float Raised(float zero) const { return zero - static_cast<float>(low_); }

  static float Parameter(const Tensor& tensor, int64_t block, int64_t column) {
    const int64_t columns = tensor.rank() > 0 ? tensor.dims().back() : 1;
    const bool has_blocks = tensor.elements() > columns;
    return tensor.As<float>()[(has_blocks ? block * columns : 0) + (columns > 1 ? column : 0)];
  }

  const Tensor &codes_, &scales_, &zeros_;
  const int64_t depth_, columns_, block_;
  const bool is_signed_ = IsSigned(codes_.dtype());
  // What is taken from every code and zero, so that none is negative.
  int low_ = 0;
  PanelFormat format_;
  bool fits_ = false;
};

Value ByCodes(const Node& matmul, const Values& in, const Target& target, LayerNotes& notes) {
  const Node* blocks = in[1].From("dequantize_blocks");
  if (blocks == nullptr || !AreConstant(blocks->inputs) || in[1].rank() != 2 ||
      Product(in[1].shape()) == 0 || Call(*blocks).Axis("axis") != 0 ||
      ByteWidth(blocks->inputs[0].dtype()) != 1) {
    return {};
  }
  const Weights weights(*blocks);
  if (!weights.fits()) return {};
  notes.Add(matmul, absl::StrFormat("%d-bit weights", weights.format().bits),
            "its input is not quantised");
  const Packing packing(matmul, target, weights.format());
  return packing.Contract(in[0], in[0].graph().AddConstant(weights.Panels(packing.panel_width())));
}

}  // namespace

Graph PackCodes(const Graph& graph, const Target& target, LayerNotes& notes) {
  const Graph packed = Rewrite(graph, [&](Graph&, const Node& node, const Values& inputs) {
    const Value product = node.Is("matmul") ? ByCodes(node, inputs, target, notes) : Value();
    return product ? Values{product} : Values{};
  });
  return Rewrite(packed, [](Graph& into, const Node& node, const Values& inputs) {
    if (!node.Is("dequantize_blocks") || !AreConstant(inputs)) return Values{};
    const auto floats =
        EvaluateNode(node, {*inputs[0].constant(), *inputs[1].constant(), *inputs[2].constant()});
    return Values{into.AddConstant(floats[0])};
  });
}

}  // namespace ferry
