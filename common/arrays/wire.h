// Parsing a protobuf message without copying its large fields.

#pragma once

#include <initializer_list>
#include <map>
#include <vector>

#include "common/bytes.h"
#include "google/protobuf/message_lite.h"

namespace ferry::onnx_import {

// For each field's number, the bytes of each of its occurrences.
using FieldViews = std::map<int, std::vector<Bytes>>;

// Of strings and messages in one message. Each takes two bytes in a file, and a hundred in memory.
inline constexpr int kMaxParts = 4'000'000;

// Parses `bytes` into `message`, apart from the given string or message fields, which it returns as
// views of `bytes`. Throws Error.
FieldViews ParseAllBut(std::initializer_list<int> fields, const Bytes& bytes,
                       google::protobuf::MessageLite& message);

}  // namespace ferry::onnx_import
