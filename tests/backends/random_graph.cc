#include "tests/backends/random_graph.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "compiler/graph/builder.h"
#include "compiler/graph/gradient.h"
#include "tests/backends/differential.h"

namespace ferry {
namespace {

// This keeps the interpreter quick.
constexpr int64_t kMaxElements = 40000;

class Generator {
 public:
  explicit Generator(unsigned seed) : random_(seed) {}

  RandomCase Make() && {
    dtype_ =
        Pick({DType::kFloat32, DType::kFloat32, DType::kFloat32, DType::kFloat64, DType::kInt32});
    Shape shape;
    do {
      shape = RandomShape();
    } while (!IsSmall(shape));
    values_ = {graph_.AddInput("x", {dtype_, shape})};
    for (int steps = Between(2, 9); steps > 0;) {
      // Most steps go on from the last, so that chains are long.
      const Value x = Between(0, 3) > 0 ? values_.back() : Pick(values_);
      const absl::StatusOr<Value> next = Catch([&] { return Step(x); });
      if (!next.ok() && next.status().code() != absl::StatusCode::kInvalidArgument)
        OrThrow(next.status());
      if (!next.ok() || !IsSmall(next->shape())) continue;
      values_.push_back(*next);
      --steps;
    }
    graph_.AddOutput("y", values_.back());
    if (Between(0, 2) == 0) graph_.AddOutput("z", Pick(values_));
    graph_.RemoveDeadNodes();
    // In float32, the last bits could put a value on the other side of a kink.
    if (dtype_ == DType::kFloat64 && Between(0, 1) == 0) {
      std::vector<std::string> names;
      for (const Graph::Port& port : graph_.inputs()) names.push_back(port.name);
      graph_ = Differentiate(graph_, names);
    }
    return {std::move(graph_), sizes_};
  }

 private:
  int Between(int low, int high) { return low + static_cast<int>(random_() % (high - low + 1)); }
  template <typename T>
  T Pick(const std::vector<T>& items) {
    return items[random_() % items.size()];
  }
  template <typename T>
  T Pick(std::initializer_list<T> items) {
    return Pick(std::vector<T>(items));
  }
  int Awkward() { return Pick({1, 2, 3, 4, 5, 7, 8, 9, 12, 15, 16, 17, 24, 31, 33, 48, 65}); }
  int Axis(Value x) { return Between(0, x.rank() - 1); }

  Shape RandomShape() {
    Shape shape(Pick({1, 2, 3, 3, 4, 4, 4, 4, 5}));
    sizes_ = {{}, {}};
    const bool symbolic = Between(0, 1) == 0;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const std::string name(1, static_cast<char>('a' + axis));
      shape[axis] = symbolic && Between(0, 1) == 0 ? Size::Symbol(name) : Awkward();
      for (SymbolValues& values : sizes_) values[name] = Awkward();
    }
    return shape;
  }

  bool IsSmall(const Shape& shape) const {
    return std::ranges::all_of(sizes_, [&](const SymbolValues& values) {
      return Product(shape).Evaluate(values) <= kMaxElements;
    });
  }

  int64_t Least(const Size& size) const {
    return std::min(size.Evaluate(sizes_[0]), size.Evaluate(sizes_[1]));
  }

  // Constant if the shape allows, and otherwise sometimes, else an input.
  Value Weights(const Shape& shape, double scale = 1) {
    if (!IsSmall(shape)) Fail("too large");
    const std::optional<Dims> dims = ConstantDims(shape);
    const Value weights =
        dims && Between(0, 4) > 0
            ? graph_.AddConstant(RandomTensor(dtype_, *dims, random_))
            : graph_.AddInput("w" + std::to_string(graph_.inputs().size()), {dtype_, shape});
    return IsFloat(dtype_) && scale != 1 ? weights * ScalarLike(weights, scale) : weights;
  }

  // Keeps sums near 1, so that one tolerance suits all.
  double ScaleFor(const Size& terms) const {
    return 1 / std::sqrt(static_cast<double>(Least(terms) + 1));
  }

  Value Step(Value x) {
    if (x.rank() == 0) return Reshape(x, {1});
    constexpr std::array kSteps = {
        &Generator::Unary,   &Generator::Binary, &Generator::Binary, &Generator::Reshaped,
        &Generator::Shuffle, &Generator::Slice,  &Generator::Pad,    &Generator::Concat,
        &Generator::Gather,  &Generator::Reduce, &Generator::Norm,   &Generator::Pool,
        &Generator::Matmul,  &Generator::Conv,   &Generator::Conv,   &Generator::Choose,
        &Generator::Layers,  &Generator::Layers, &Generator::Resize, &Generator::Scatter};
    return (this->*kSteps[random_() % kSteps.size()])(x);
  }

  Value Unary(Value x) {
    return graph_.Add(Pick({"relu", "abs", "negative", "sigmoid", "tanh", "gelu", "sin"}), {x});
  }

  Value Partner(Value x) {
    Values alike = values_;
    std::erase_if(alike, [&](Value v) { return v.type() != x.type(); });
    if (Between(0, 1) == 0) return Pick(alike);
    Shape shape(x.shape().begin() + Between(0, x.rank()), x.shape().end());
    for (Size& size : shape) size = Between(0, 1) == 0 ? 1 : size;
    return Weights(shape);
  }

  Value Binary(Value x) {
    return graph_.Add(Pick({"add", "subtract", "multiply", "multiply", "maximum"}),
                      {x, Partner(x)});
  }

  // The condition does not depend on computed values, which may differ in their last bits.
  Value Choose(Value x) {
    const Value mask = Weights({x.shape().back()});
    return graph_.Add("where", {graph_.Add("less", {mask, ScalarLike(x, 0)}), x, Partner(x)});
  }

  Value Reshaped(Value x) {
    Shape shape = x.shape();
    const int axis = Axis(x);
    const int factor = Pick({1, 2, 3, 4, 8});
    if (axis > 0 && Between(0, 1) == 0) {
      shape[axis - 1] = shape[axis - 1] * shape[axis];
      shape.erase(shape.begin() + axis);
    } else if (shape[axis] % factor == 0 && x.rank() < 5) {
      shape[axis] = shape[axis] / factor;
      shape.insert(shape.begin() + axis + Between(0, 1), factor);
    }
    return Reshape(x, shape);
  }

  Value Shuffle(Value x) {
    Permutation order = IdentityOrder(x.rank());
    for (int i = 0; i < 2; ++i) std::swap(order[Axis(x)], order[Axis(x)]);
    return Transpose(x, order);
  }

  Value Slice(Value x) {
    const int axis = Axis(x);
    Shape begin(x.rank(), 0);
    Shape step(x.rank(), 1);
    Shape shape = x.shape();
    const int skip = Between(0, std::min<int>(2, Least(shape[axis]) - 1));
    const int stride = Pick({1, 1, 2, -1, -3});
    begin[axis] = stride > 0 ? skip : shape[axis] - 1 - skip;
    step[axis] = stride;
    shape[axis] = CeilDiv(shape[axis] - skip, std::abs(stride));
    return graph_.Add("slice", {x}, {{"begin", begin}, {"shape", shape}, {"step", step}});
  }

  Value Pad(Value x) {
    Shape pads(2 * static_cast<size_t>(x.rank()), 0);
    for (int i = 0; i < 3; ++i) pads[random_() % pads.size()] = Between(0, 3);
    if (const int axis = Axis(x); Least(x.shape()[axis]) > 1) pads[axis] = Between(-1, 1);
    return graph_.Add("pad", {x, ScalarLike(x, Between(0, 1))},
                      {{"pads", pads}, {"mode", Pick({"constant", "edge", "reflect", "wrap"})}});
  }

  Value Concat(Value x) {
    const int axis = Axis(x);
    Shape shape = x.shape();
    shape[axis] = Between(0, 9);
    Values parts = {x, Weights(shape), graph_.Add("abs", {x})};
    std::swap(parts[0], parts[Between(0, 2)]);
    return graph_.Add("concat", parts, {{"axis", axis}});
  }

  Value Gather(Value x) {
    const int axis = Axis(x);
    const int extent = static_cast<int>(Least(x.shape()[axis]));
    std::vector<int64_t> indices(Awkward());
    for (int64_t& index : indices) index = Between(-extent, extent - 1);
    const Tensor tensor = Tensor::FromInts(DType::kInt64, {std::ssize(indices)}, indices);
    return graph_.Add("gather", {x, graph_.AddConstant(tensor)}, {{"axis", axis}});
  }

  std::vector<int> SomeAxes(Value x) {
    std::vector<int> axes = {Axis(x)};
    if (const int other = Axis(x); other != axes[0]) axes.push_back(other);
    return axes;
  }

  Value Reduce(Value x) {
    const char* sum = IsFloat(dtype_) ? "reduce_mean" : "reduce_sum";
    return graph_.Add(Pick({sum, "reduce_max", "reduce_min"}), {x}, {{"axes", SomeAxes(x)}});
  }

  Value Norm(Value x) {
    if (Between(0, 1) == 0)
      return graph_.Add(Pick({"softmax", "log_softmax"}), {x}, {{"axis", Axis(x)}});
    return graph_.Add("layer_norm", {x, ExpandRank(Partner(x), x.rank())},
                      {{"axes", SomeAxes(x)}, {"eps", 0.1}});
  }

  // Fills `taps` for a window that fits.
  Attrs RandomWindow(Value x, Shape& taps) {
    if (x.rank() < 3) Fail("too few axes");
    Shape strides;
    Shape dilation;
    Shape before;
    Shape after;
    for (int axis = 2; axis < x.rank(); ++axis) {
      const int count = Pick({1, 2, 3, 3, 5});
      const int spread = Pick({1, 1, 1, 2});
      taps.emplace_back(count);
      strides.emplace_back(Pick({1, 1, 2, 3}));
      dilation.emplace_back(spread);
      before.emplace_back(Between(0, count / 2));
      after.emplace_back(Between(0, count / 2));
      if (Least(x.shape()[axis]) <= int64_t{count - 1} * spread) Fail("too small");
    }
    before.insert(before.end(), after.begin(), after.end());
    return {{"strides", strides}, {"dilation", dilation}, {"padding", before}};
  }

  Value Pool(Value x) {
    Shape taps;
    Attrs attrs = RandomWindow(x, taps);
    attrs["pool_size"] = taps;
    attrs["ceil_mode"] = Between(0, 1);
    return graph_.Add(Pick({"max_pool", "avg_pool"}), {x}, attrs);
  }

  Value Matmul(Value x) {
    if (x.rank() < 2) x = ExpandRank(x, 2);
    Shape shape(x.shape().begin() + Between(0, x.rank() - 2), x.shape().end() - 2);
    for (Size& size : shape) size = Between(0, 2) == 0 ? 1 : size;
    shape.push_back(x.shape().back());
    shape.push_back(Between(0, 3) == 0 ? x.shape().end()[-2] : Awkward());
    return graph_.Add("matmul", {x, Weights(shape, ScaleFor(x.shape().back()))});
  }

  Value Conv(Value x) {
    Shape taps;
    Attrs attrs = RandomWindow(x, taps);
    const std::optional<int64_t> channels = x.shape()[1].constant();
    if (!channels) Fail("symbolic channels");
    const int64_t groups = Pick<int64_t>({1, 1, *channels, *channels % 2 == 0 ? 2 : 1});
    attrs["groups"] = groups;
    taps.insert(taps.begin(), *channels / groups);
    const double scale = ScaleFor(Product(taps));
    taps.insert(taps.begin(), groups * (groups == *channels ? Pick({1, 1, 2}) : Awkward()));
    return graph_.Add("conv", {x, Weights(taps, scale)}, attrs);
  }

  Value Resize(Value x) {
    switch (Between(0, 3)) {
      case 0: return Apply("dilate", {x}, {{"strides", Replace(Shape(x.rank(), 1), Axis(x), {2})}});
      case 1: return Apply("lrn", {x}, {{"size", Between(2, 5)}, {"axis", Axis(x)}, {"alpha", 1}});
      case 2:
        return Apply("adaptive_avg_pool", {x},
                     {{"output_size", Shape(std::max(x.rank() - 2, 0), Between(1, 4))}});
      default:
        return Apply("upsampling", {x},
                     {{"scale_h", Pick({1.0, 2.0})},
                      {"scale_w", 2.0},
                      {"method", Pick({"nearest", "bilinear"})}});
    }
  }

  Value Scatter(Value x) {
    const Value gathered = Gather(x);
    const Node& gather = gathered.node();
    return Apply("scatter", {Unary(x), gather.inputs[1], gathered}, gather.attrs);
  }

  // A few layers of a network, all in one layout, from and back to channels first.
  Value Layers(Value x) {
    if (x.rank() != 4 || !x.shape()[1].constant()) Fail("not an image");
    const std::string layout = Pick({"NHWC", "HWCN", "CNWH", "NCHW4c", "NHWC2c"});
    const auto transform = [](Value v, const std::string& from, const std::string& to) {
      return Apply("layout_transform", {v}, {{"src_layout", from}, {"dst_layout", to}});
    };
    const Size channels = Pick({4, 8, 12});
    const auto convolve = [&](Value v, const Size& inputs, const std::string& from) {
      const int taps = Pick({1, 3});
      return Apply("conv2d",
                   {v, Weights({taps, taps, inputs, channels}, ScaleFor(inputs * taps * taps))},
                   {{"padding", Shape(4, taps / 2)},
                    {"layout", from},
                    {"kernel_layout", "HWIO"},
                    {"out_layout", layout}});
    };
    const Attrs in_layout = {{"layout", layout}};
    Value y = convolve(x, x.shape()[1], "NCHW");
    for (int layers = Between(1, 3); layers > 0; --layers) {
      switch (Between(0, 5)) {
        case 0: y = y + convolve(Unary(y), channels, layout); break;
        case 1: y = y * Apply("global_max_pool", {y}, in_layout); break;
        case 2:
          y = Apply("scale_shift", {y, Weights({channels}), Weights({channels})}, in_layout);
          break;
        case 3:
          y = Apply("group_norm", {y}, {{"layout", layout}, {"groups", 2}, {"eps", 0.1}});
          break;
        case 4: y = PadAxis(y, static_cast<int>(layout.find('H')), 1, 2); break;
        default:
          y = Apply("max_pool", {y},
                    {{"layout", layout}, {"pool_size", Shape{2, 2}}, {"padding", Shape(4, 1)}});
      }
    }
    return transform(y, layout, "NCHW");
  }

  std::mt19937 random_;
  DType dtype_ = DType::kFloat32;
  Graph graph_;
  Values values_;
  std::vector<SymbolValues> sizes_;
};

}  // namespace

RandomCase MakeRandomCase(unsigned seed) { return Generator(seed).Make(); }

}  // namespace ferry
