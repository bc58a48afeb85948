// Operators that change the shape of a tensor, or the order of its axes.

#include <algorithm>

#include "compiler/onnx/expand.h"
#include "compiler/onnx/node_reader.h"
#include "compiler/ops/relations.h"

namespace ferry::onnx_import {
namespace {

// The shape that a Reshape asks for. The run works out a 0 or a -1 that comes from data.
Shape AskedShape(NodeReader& n, bool zero_copies) {
  const Shape& own = n.In(0).shape();
  const std::vector<std::optional<Size>> known = n.KnownSizes("shape");
  if (std::ranges::count(known, std::optional<Size>()) == 0) return n.Sizes("shape");
  Values entries;
  Value others = SizeValue(n.graph(), 1);
  for (size_t axis = 0; axis < known.size(); ++axis) {
    Value entry = n.Integer("shape", std::ssize(entries));
    if (zero_copies && axis < own.size())
      entry = Where(IsZero(entry), SizeLike(entry, own[axis]), entry);
    entries.push_back(entry);
    others = others * Abs(entry);
  }
  const Value rest = SizeLike(others, Product(own)) / others;
  Shape shape;
  for (const Value& entry : entries) {
    const std::optional<Size>& size = known[shape.size()];
    shape.push_back(
        size ? *size : n.scope().SizeFrom(Where(Equal(entry, ScalarLike(entry, -1)), rest, entry)));
  }
  return shape;
}

Value ImportReshape(NodeReader& n) {
  const Value x = n.In(0);
  const bool zero_copies = !n.Flag("allowzero");
  const Shape asked = AskedShape(n, zero_copies);
  const std::string problem = n.Describe(0) + " cannot take the shape " + ToString(asked);
  Shape shape = asked;
  for (int axis = 0; zero_copies && axis < std::ssize(shape); ++axis) {
    if (axis >= x.rank()) {
      if (shape[axis] == 0) Fail("%s: there is no axis %d for the 0 to copy", problem, axis);
    } else if (shape[axis] == 0) {
      shape[axis] = x.shape()[axis];
    } else if (!shape[axis].constant() && shape[axis] != x.shape()[axis]) {
      n.RequireAtMost(Min(x.shape()[axis], 1), shape[axis], "%s unless %s is above 0", problem,
                      ToString(shape[axis]));
    }
  }
  if (const auto open = std::ranges::find(shape, Size(-1)); open != shape.end()) {
    *open = 1;
    if (std::ranges::count(shape, Size(-1)) != 0 || Product(shape) == 0) {
      Fail("%s: the size of the -1 is undecided", problem);
    }
    *open = Product(x.shape()) / Product(shape);
  }
  n.RequireEqual(Product(x.shape()), Product(shape), "%s", problem);
  return Reshape(x, shape);
}

Value ImportFlatten(NodeReader& n) {
  const Value x = n.In(0);
  const int axis = n.Int("axis", 1) == x.rank() ? x.rank() : n.Axis("axis", x.rank(), 1);
  return Reshape(x, {ProductOf(x.shape(), 0, axis), ProductOf(x.shape(), axis, x.rank())});
}

Value ImportSqueeze(NodeReader& n) {
  const Value x = n.In(0);
  const std::vector<int> axes = n.Has("axes") ? n.Axes("axes", x.rank()) : std::vector<int>();
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Size& size = x.shape()[axis];
    // What is 0 or 1, such as the last of the rows that a run finds, is taken to be there.
    const bool is_single = !n.Has("axes") && !size.constant() && ProvablyAtMost(size, 1);
    if (is_single || std::ranges::count(axes, axis) != 0) {
      n.RequireEqual(size, 1, "axis %d of %s must have size 1", axis, n.Describe(0));
    } else if (n.Has("axes")) {
      shape.push_back(size);
    } else if (size != 1) {
      n.RequireAtMost(1, Max(size - 1, 1 - size),
                      "with no axes given, the rank changes when %s is 1; %s", ToString(size),
                      DependsOnData(size) ? "give it axes" : "fix it with --dim");
      shape.push_back(size);
    }
  }
  return Reshape(x, shape);
}

Value ImportUnsqueeze(NodeReader& n) {
  Shape shape = n.In(0).shape();
  std::vector<int> axes = n.Axes("axes", static_cast<int>(shape.size() + n.Ints("axes").size()));
  std::ranges::sort(axes);
  for (const int axis : axes) shape.insert(shape.begin() + axis, 1);
  return Reshape(n.In(0), shape);
}

Value ImportTranspose(NodeReader& n) {
  const Value x = n.In(0);
  Permutation order = IdentityOrder(x.rank());
  std::ranges::reverse(order);
  return Transpose(x, n.Has("perm") ? n.Axes("perm", x.rank()) : order);
}

Value ImportExpand(NodeReader& n) {
  const Value x = n.In(0);
  Shape shape = n.Sizes("shape");
  if (x.rank() > std::ssize(shape)) shape.insert(shape.begin(), x.rank() - shape.size(), 1);
  for (int back = 1; back <= x.rank(); ++back) {
    Size& size = shape.end()[-back];
    const Size& own = x.shape().end()[-back];
    if (DependsOnData(size) || DependsOnData(own)) {
      size = FoundBroadcastSize(size, own);
    } else if (own != 1) {
      size = size == 1 ? own : Simpler(size, own);
    }
  }
  const Value stretched = StretchFound(x, shape);
  if (stretched == x) n.RequireFitsWithin(0, shape);
  return BroadcastTo(stretched, shape);
}

// Each repeated axis gets a new one in front of it, is broadcast along that, and is joined to it.
Value ImportTile(NodeReader& n) {
  const Value x = n.In(0);
  const Shape repeats = n.Sizes("repeats", x.rank(), 1);
  Shape spaced;
  Shape repeated;
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (repeats[axis] != 1) {
      spaced.emplace_back(1);
      repeated.push_back(repeats[axis]);
    }
    spaced.push_back(x.shape()[axis]);
    repeated.push_back(x.shape()[axis]);
    shape.push_back(repeats[axis] * x.shape()[axis]);
  }
  return Reshape(BroadcastTo(Reshape(x, spaced), repeated), shape);
}

Size BlockSize(NodeReader& n) {
  if (n.In(0).rank() != 4) Fail("%s must have 4 axes", n.Describe(0));
  if (n.Int("blocksize") < 1) Fail("\"blocksize\" must be above 0");
  return n.Int("blocksize");
}

Value ImportDepthToSpace(NodeReader& n) {
  const Size block = BlockSize(n);
  const Value x = n.In(0);
  const Shape& s = x.shape();
  const Size depth = s[1] / (block * block);
  const Value blocks =
      n.Choice("mode", {"DCR", "CRD"}) == "DCR"
          ? Transpose(Reshape(x, {s[0], block, block, depth, s[2], s[3]}), {0, 3, 4, 1, 5, 2})
          : Transpose(Reshape(x, {s[0], depth, block, block, s[2], s[3]}), {0, 1, 4, 2, 5, 3});
  return Reshape(blocks, {s[0], depth, s[2] * block, s[3] * block});
}

Value ImportSpaceToDepth(NodeReader& n) {
  const Size block = BlockSize(n);
  const Shape& s = n.In(0).shape();
  const Size rows = s[2] / block;
  const Size columns = s[3] / block;
  const Value blocks = Reshape(n.In(0), {s[0], s[1], rows, block, columns, block});
  return Reshape(Transpose(blocks, {0, 3, 5, 1, 2, 4}),
                 {s[0], s[1] * block * block, rows, columns});
}

}  // namespace

OperatorRows ShapeOperators() {
  return {
      {"DepthToSpace", 1, "input", "blocksize", ImportDepthToSpace},
      {"DepthToSpace", 11, "input", "blocksize mode", ImportDepthToSpace},
      {"Expand", 8, "input $shape", "", ImportExpand},
      {"Flatten", 1, "input", "axis", ImportFlatten},
      {"Reshape", 5, "data $shape", "", ImportReshape},
      {"Reshape", 14, "data $shape", "allowzero", ImportReshape},
      {"SpaceToDepth", 1, "input", "blocksize", ImportSpaceToDepth},
      {"Squeeze", 1, "data", "axes", ImportSqueeze},
      {"Squeeze", 13, "data $axes?", "", ImportSqueeze},
      {"Tile", 6, "input $repeats", "", ImportTile},
      {"Transpose", 1, "data", "perm", ImportTranspose},
      {"Unsqueeze", 1, "data", "axes", ImportUnsqueeze},
      {"Unsqueeze", 13, "data $axes", "", ImportUnsqueeze},
  };
}

}  // namespace ferry::onnx_import
