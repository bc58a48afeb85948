#include "common/arrays/npy.h"

#include <algorithm>
#include <cstring>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "common/status.h"

namespace ferry {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kVersionBytes = 2;
constexpr size_t kMaxRank = 64;  // NumPy's own limit.

struct Header {
  std::string descr;
  bool fortran_order = false;
  Dims dims;
};

// Reads the Python dictionary that a header consists of:
// {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
class HeaderParser {
 public:
  explicit HeaderParser(std::string_view text) : rest_(text.data(), text.size()) {}

  Header Parse() {
    std::optional<std::string> descr;
    std::optional<bool> fortran_order;
    std::optional<Dims> dims;
    Expect("{");
    while (!Accept("}")) {
      const std::string key = ParseString();
      Expect(":");
      if (key == "descr") {
        if (Accept("[")) Unsupported("structured arrays are not supported; save a plain array");
        descr = ParseString();
      } else if (key == "fortran_order") {
        fortran_order = ParseBool();
      } else if (key == "shape") {
        dims = ParseShape();
      } else {
        Malformed("descr, fortran_order or shape");
      }
      Accept(",");
    }
    if (!descr || !fortran_order || !dims) Malformed("descr, fortran_order and shape");
    return {*descr, *fortran_order, *dims};
  }

 private:
  [[noreturn]] static void Malformed(const char* expected) {
    Fail("the .npy header is damaged: expected %s", expected);
  }

  bool Accept(const char* token) {
    rest_ = absl::StripLeadingAsciiWhitespace(rest_);
    return absl::ConsumePrefix(&rest_, token);
  }

  void Expect(const char* token) {
    if (!Accept(token)) Malformed(token);
  }

  std::string ParseString() {
    const char* quote = Accept("'") ? "'" : Accept("\"") ? "\"" : nullptr;
    const size_t end = quote == nullptr ? absl::string_view::npos : rest_.find(quote);
    if (end == absl::string_view::npos) Malformed("a string");
    std::string text(rest_.substr(0, end));
    rest_.remove_prefix(end + 1);
    return text;
  }

  bool ParseBool() {
    if (Accept("True")) return true;
    Expect("False");
    return false;
  }

  Dims ParseShape() {
    Dims dims;
    Expect("(");
    while (!Accept(")")) {
      const absl::string_view digits = rest_.substr(0, rest_.find_first_not_of("0123456789"));
      if (!absl::SimpleAtoi(digits, &dims.emplace_back())) Malformed("a dimension");
      if (dims.size() > kMaxRank) Fail("the array has more than %d dimensions", kMaxRank);
      rest_.remove_prefix(digits.size());
      Accept("L");  // Python 2 marked long integers.
      Accept(",");
    }
    return dims;
  }

  absl::string_view rest_;
};

// NumPy's code for the type, without the byte order: "f4".
std::string TypeCode(DType dtype) {
  const char kind = IsFloat(dtype) ? 'f' : IsSigned(dtype) ? 'i' : IsUnsigned(dtype) ? 'u' : 'b';
  return absl::StrFormat("%c%d", kind, ByteWidth(dtype));
}

DType ParseDescr(const std::string& descr) {
  const std::string code = descr.substr(descr.find_first_of("<>|=") == 0 ? 1 : 0);
  for (const DType dtype : kAllDTypes) {
    if (TypeCode(dtype) == code) return dtype;
  }
  if (code.starts_with('O')) {
    Unsupported("the array holds pickled Python objects, which are never read; save numbers");
  }
  Unsupported("NumPy type \"%s\" is not supported; use bool, an integer, or float16, 32 or 64",
              descr);
}

Tensor WithBytesSwapped(const Tensor& tensor) {
  Tensor swapped(tensor.dtype(), tensor.dims());
  const std::byte* source = tensor.bytes().data();
  const size_t width = ByteWidth(tensor.dtype());
  for (size_t at = 0; at < tensor.bytes().size(); at += width) {
    std::reverse_copy(source + at, source + at + width, swapped.mutable_data() + at);
  }
  return swapped;
}

// `stored` has the array's dimensions, but its first index varies fastest.
Tensor FromFortranOrder(const Tensor& stored) {
  const Dims& dims = stored.dims();
  const int rank = stored.rank();
  const int64_t width = ByteWidth(stored.dtype());
  Dims strides(rank, width);
  for (int axis = 1; axis < rank; ++axis) strides[axis] = strides[axis - 1] * dims[axis - 1];

  Tensor result(stored.dtype(), dims);
  Dims index(rank, 0);
  int64_t source = 0;
  for (size_t at = 0; at < result.bytes().size(); at += width) {
    std::memcpy(result.mutable_data() + at, stored.bytes().data() + source, width);
    for (int axis = rank - 1; axis >= 0; --axis) {
      source += strides[axis];
      if (++index[axis] < dims[axis]) break;
      source -= strides[axis] * dims[axis];
      index[axis] = 0;
    }
  }
  return result;
}

// Removes the first `count` bytes of `rest`, and returns them.
std::string_view Take(std::string_view& rest, size_t count) {
  if (rest.size() < count) Fail("the .npy file ends inside its header");
  const std::string_view taken = rest.substr(0, count);
  rest.remove_prefix(count);
  return taken;
}

Header ReadHeader(const std::function<std::string(size_t count)>& take) {
  if (take(kMagic.size()) != kMagic) Fail("this is not a .npy array");
  const int version = static_cast<uint8_t>(take(kVersionBytes)[0]);
  if (version < 1 || version > 3) {
    Unsupported(".npy version %d is not supported; versions 1 to 3 are", version);
  }
  const std::string length_field = take(version == 1 ? 2 : 4);
  uint32_t length = 0;
  std::memcpy(&length, length_field.data(), length_field.size());
  return HeaderParser(take(length)).Parse();
}

NpyRows::Stream StreamOf(const Bytes& contents) {
  return [contents, at = size_t{0}](size_t count) mutable {
    if (contents.size() - at < count) Fail("the .npy file is cut short");
    return Bytes::CopyOf(contents.view().substr(std::exchange(at, at + count), count));
  };
}

}  // namespace

bool LooksLikeNpy(std::string_view contents) { return contents.starts_with(kMagic); }

absl::StatusOr<Tensor> ParseNpy(const Bytes& contents) {
  return Catch([&] {
    std::string_view rest = contents.view();
    if (!LooksLikeNpy(rest)) Fail("this is not a .npy array");
    const Header header = ReadHeader([&](size_t count) { return std::string(Take(rest, count)); });

    Tensor tensor(ParseDescr(header.descr), header.dims,
                  contents.Slice(contents.size() - rest.size(), rest.size()));
    if (header.descr.starts_with('>')) tensor = WithBytesSwapped(tensor);
    return header.fortran_order ? FromFortranOrder(tensor) : tensor;
  });
}

NpyRows::NpyRows(const Bytes& contents) : NpyRows(StreamOf(contents)) {}

NpyRows::NpyRows(Stream stream) : stream_(std::move(stream)) {
  const Header header =
      ReadHeader([&](size_t count) { return std::string(stream_(count).view()); });
  dtype_ = ParseDescr(header.descr);
  dims_ = header.dims;
  is_big_endian_ = header.descr.starts_with('>');
  if (!header.fortran_order) return;
  stream_ = StreamOf(FromFortranOrder({dtype_, dims_, stream_(ByteCount(dtype_, dims_))}).bytes());
}

Tensor NpyRows::Read(const Dims& dims) {
  const Tensor tensor(dtype_, dims, stream_(ByteCount(dtype_, dims)));
  return is_big_endian_ ? WithBytesSwapped(tensor) : tensor;
}

std::string NpyHeader(const Tensor& tensor) {
  std::string text =
      absl::StrFormat("{'descr': '%c%s', 'fortran_order': False, 'shape': (%s%s), }",
                      ByteWidth(tensor.dtype()) == 1 ? '|' : '<', TypeCode(tensor.dtype()),
                      absl::StrJoin(tensor.dims(), ", "), tensor.rank() == 1 ? "," : "");
  // Spaces and a final newline bring the data to an aligned offset.
  const size_t unpadded = kMagic.size() + kVersionBytes + sizeof(uint16_t) + text.size() + 1;
  text.append(-unpadded % Bytes::kAlignment, ' ').push_back('\n');
  const std::string version_and_length = {1, 0, static_cast<char>(text.size() & 0xff),
                                          static_cast<char>(text.size() >> 8)};
  return std::string(kMagic) + version_and_length + text;
}

}  // namespace ferry
