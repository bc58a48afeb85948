#include "compiler/ops/layout.h"

#include <algorithm>
#include <charconv>

#include "absl/strings/ascii.h"
#include "compiler/graph/builder.h"
#include "compiler/ops/relations.h"

namespace ferry {
namespace {

std::optional<Layout> Parse(std::string_view text) {
  Layout layout;
  while (!text.empty()) {
    int32_t block = 0;
    const char* end = std::from_chars(text.data(), text.data() + text.size(), block).ptr;
    const bool numbered = end != text.data();
    text.remove_prefix(end - text.data());
    if (text.empty() ||
        (numbered ? block < 1 || !absl::ascii_islower(text[0]) : !absl::ascii_isupper(text[0]))) {
      return std::nullopt;
    }
    layout.axes.push_back({absl::ascii_toupper(text[0]), block});
    text.remove_prefix(1);
  }
  const std::string letters = layout.Letters();
  const auto named_once = [&](Layout::Axis axis) {
    return std::ranges::count(letters, axis.letter) == 1;
  };
  return std::ranges::all_of(layout.axes, named_once) ? std::optional(layout) : std::nullopt;
}

std::string Spelling(const Layout& layout) {
  std::string text;
  for (const auto& [letter, block] : layout.axes) {
    text +=
        block == 0 ? std::string(1, letter) : std::to_string(block) + absl::ascii_tolower(letter);
  }
  return text;
}

// The order that brings the pieces of each axis together, outermost first.
Permutation PiecesInOrder(const Layout& layout, const std::string& letters) {
  Permutation order = IdentityOrder(static_cast<int>(layout.axes.size()));
  std::ranges::stable_sort(order, {}, [&](int axis) {
    return std::pair(letters.find(layout.axes[axis].letter), layout.axes[axis].block != 0);
  });
  return order;
}

void RequireAxes(const Call& c, int input, const Layout& layout) {
  if (c.In(input).rank() == std::ssize(layout.axes)) return;
  Fail("%s must have %d axes, for the layout %s", c.Describe(input), layout.axes.size(),
       Spelling(layout));
}

}  // namespace

std::string Layout::Letters() const {
  std::string letters;
  for (const Axis& axis : axes) {
    if (axis.block == 0) letters += axis.letter;
  }
  return letters;
}

Layout LayoutOf(const Call& c, std::string_view attr, const std::string& letters) {
  const std::string& text = c.String(attr);
  const std::optional<Layout> layout = Parse(text.empty() ? letters : text);
  if (!layout) {
    Fail(
        "\"%s\" is \"%s\", but must be a layout such as NHWC or NCHW8c: capitals, each once, and "
        "blocks of those",
        attr, text);
  }
  if (!letters.empty() && !std::ranges::is_permutation(layout->Letters(), letters)) {
    Fail("\"%s\" is \"%s\", but must be an order of the letters %s, with any blocks", attr, text,
         letters);
  }
  return *layout;
}

Layout DataLayout(const Call& c, int least, int most) {
  const size_t named = LayoutOf(c, "layout").Letters().size();
  const int spatial = (named == 0 ? c.In(0).rank() : static_cast<int>(named)) - 2;
  if (named == 0 && (spatial < least || spatial > most)) {
    Fail("%s must have a batch, channels, and %s spatial axes", c.Describe(0),
         least == most ? std::to_string(least) : absl::StrFormat("%d to %d", least, most));
  }
  const Layout layout = LayoutOf(c, "layout", ChannelsFirst(std::clamp(spatial, least, most)));
  RequireAxes(c, 0, layout);
  return layout;
}

std::string ChannelsFirst(int spatial_axes) {
  return "NC" + std::string("DHW").substr(3 - spatial_axes);
}

Value FromLayout(const Call& c, int input, const Layout& from, const std::string& letters) {
  RequireAxes(c, input, from);
  const Value x = c.Arg(input);
  Shape shape(letters.size(), 1);
  for (int axis = 0; const auto& [letter, block] : from.axes) {
    const Size& size = x.shape()[axis++];
    if (block != 0) {
      c.RequireEqual(size, block, "axis %d of %s must be %d, for the layout %s", axis - 1,
                     c.Describe(input), block, Spelling(from));
    }
    shape[letters.find(letter)] = shape[letters.find(letter)] * (block != 0 ? block : size);
  }
  return Reshape(Transpose(x, PiecesInOrder(from, letters)), shape);
}

Value ToLayout(const Call& c, Value x, const std::string& letters, const Layout& to) {
  Shape blocks(letters.size(), 1);
  for (const auto& [letter, block] : to.axes) {
    if (block != 0) blocks[letters.find(letter)] = blocks[letters.find(letter)] * block;
  }
  Shape shape;
  for (const auto& [letter, block] : to.axes) {
    const size_t axis = letters.find(letter);
    c.RequireEqual(x.shape()[axis] % blocks[axis], 0,
                   "the blocks of the layout %s do not divide %c, which is %s in the %s shape %s",
                   Spelling(to), letter, ToString(x.shape()[axis]), letters, ToString(x.shape()));
    shape.push_back(block != 0 ? block : x.shape()[axis] / blocks[axis]);
  }
  const Permutation order = PiecesInOrder(to, letters);
  return Transpose(Reshape(x, Permute(shape, order)), Inverse(order));
}

Value InChannelsFirst(const Call& c, const Layout& layout,
                      const std::function<Value(Value)>& apply) {
  const std::string letters = ChannelsFirst(static_cast<int>(layout.Letters().size()) - 2);
  return ToLayout(c, apply(FromLayout(c, 0, layout, letters)), letters, layout);
}

Value PerChannel(const Call& c, int input, Value x) {
  // A blocked layout's vectors may be blocked too.
  const Shape& shape = c.In(input).shape;
  const std::string problem =
      absl::StrFormat("%s must have one value for each of the %s channels of %s", c.Describe(input),
                      ToString(x.shape()[1]), c.Describe(0));
  if (shape.size() != 1 && std::ssize(shape) != 1 + c.In(0).rank() - x.rank()) Fail("%s", problem);
  c.RequireEqual(Product(shape), x.shape()[1], "%s", problem);
  return AlongAxis(c.Arg(input), 1, x.rank());
}

}  // namespace ferry
