#include "common/arrays/wire.h"

#include <algorithm>
#include <limits>
#include <string>

#include "common/status.h"
#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/wire_format_lite.h"

namespace ferry::onnx_import {

FieldViews ParseAllBut(std::initializer_list<int> fields, const Bytes& bytes,
                       google::protobuf::MessageLite& message) {
  using Wire = google::protobuf::internal::WireFormatLite;
  const auto require = [](bool sound) {
    if (!sound) Fail("it is truncated or damaged");
  };
  if (bytes.size() > std::numeric_limits<int>::max()) {
    Fail("it is over the format's limit of 2 GiB; save large tensors as external data");
  }
  const int size = static_cast<int>(bytes.size());
  google::protobuf::io::CodedInputStream input(reinterpret_cast<const uint8_t*>(bytes.data()),
                                               size);
  FieldViews views;
  std::string rest;
  for (int begin = 0, parts = 0; begin < size; begin = input.CurrentPosition()) {
    const uint32_t tag = input.ReadTag();
    const int field = Wire::GetTagFieldNumber(tag);
    const bool is_part = Wire::GetTagWireType(tag) == Wire::WIRETYPE_LENGTH_DELIMITED;
    if (is_part && ++parts > kMaxParts)
      Fail("it is over the limit of %d nodes, tensors and names in one list; split it", kMaxParts);
    if (is_part && std::ranges::count(fields, field) != 0) {
      int length = 0;
      require(input.ReadVarintSizeAsInt(&length) && input.Skip(length));
      views[field].push_back(bytes.Slice(input.CurrentPosition() - length, length));
    } else {
      require(Wire::SkipField(&input, tag));
      rest += bytes.view().substr(begin, input.CurrentPosition() - begin);
    }
  }
  require(message.ParseFromString(rest));
  return views;
}

}  // namespace ferry::onnx_import
