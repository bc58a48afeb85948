// ReadInferRequest(). The elements of tensors are kept out of the tree of JSON, where each would
// take many times its own size.

#include <bit>
#include <cmath>
#include <deque>
#include <limits>
#include <map>

#include "absl/strings/numbers.h"
#include "common/status.h"
#include "common/text.h"
#include "rpc/inference_tensors.h"
#include "rpc/protocol.h"
#include "server/http/infer_body.h"
#include "server/http/json.h"

namespace ferry::http {
namespace {

// A float32 takes about five times its size as text.
constexpr size_t kMaxBodyBytes = size_t{4} * kMaxMessageBytes;
constexpr int64_t kMaxElements = int64_t{32} << 20;
// Of all that is not an element.
constexpr int kMaxOtherValues = 20'000;
constexpr int kMaxDepth = 70;

// The "data" of one input, flattened. Its datatype may not have come yet.
class Elements {
 public:
  void Add(const Json& value) {
    if (value.is_number_float())
      return Add(Kind::kReal, std::bit_cast<int64_t>(value.get<double>()));
    if (value.is_number_unsigned()) return Add(Kind::kUnsigned, value.get<int64_t>());
    if (value.is_number_integer()) return Add(Kind::kSigned, value.get<int64_t>());
    if (value.is_boolean()) return Add(Kind::kUnsigned, value.get<bool>() ? 1 : 0);
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    if (value == "NaN") return Add(std::nan(""));
    if (value == "Infinity" || value == "-Infinity") {
      return Add(value == "Infinity" ? kInfinity : -kInfinity);
    }
    Add(Kind::kOther, 0);
  }

  std::string Raw(const inference::InferTensor& input) const {
    const DType dtype = ParseDatatype(input.datatype(), input.name());
    const Dims dims(input.shape().begin(), input.shape().end());
    if (const int64_t count = DeclaredBytes(input) / ByteWidth(dtype); count != std::ssize(bits_)) {
      Fail("input %s has %s, but its shape %s has %d", Quoted(input.name()),
           Count(std::ssize(bits_), "value"), ToString(dims), count);
    }
    Tensor tensor(dtype, dims);
    for (int64_t i = 0; i < tensor.elements(); ++i) {
      if (IsFloat(dtype) ? SetReal(tensor, i) : SetInteger(tensor, i)) continue;
      Fail("value %d of input %s is not one that %s can hold", i, Quoted(input.name()),
           input.datatype());
    }
    return std::string(tensor.bytes().view());
  }

 private:
  enum class Kind : uint8_t { kSigned, kUnsigned, kReal, kOther };

  void Add(Kind kind, int64_t bits) {
    kinds_.push_back(kind);
    bits_.push_back(bits);
  }

  double RealAt(int64_t i) const {
    if (kinds_[i] == Kind::kReal) return std::bit_cast<double>(bits_[i]);
    if (kinds_[i] == Kind::kSigned) return static_cast<double>(bits_[i]);
    return static_cast<double>(static_cast<uint64_t>(bits_[i]));
  }

  bool SetReal(Tensor& tensor, int64_t i) const {
    tensor.SetDouble(i, RealAt(i));
    return kinds_[i] != Kind::kOther && std::isinf(tensor.DoubleAt(i)) == std::isinf(RealAt(i));
  }

  bool SetInteger(Tensor& tensor, int64_t i) const {
    int64_t value = bits_[i];
    if (kinds_[i] == Kind::kOther) return false;
    // Beyond 2^53 it may have been rounded.
    if (kinds_[i] == Kind::kReal) {
      if (!(std::abs(RealAt(i)) < 0x1p53) || RealAt(i) != std::trunc(RealAt(i))) return false;
      value = static_cast<int64_t>(RealAt(i));
    }
    // The same bits stand for a negative number, and for one that only a UINT64 holds.
    if (value < 0 && (kinds_[i] == Kind::kUnsigned) != (tensor.dtype() == DType::kUInt64)) {
      return false;
    }
    tensor.SetInt(i, value);
    return tensor.IntAt(i) == value;
  }

  std::deque<Kind> kinds_;
  std::deque<int64_t> bits_;
};

// Called by the parser, and takes the elements of each input for itself.
class Sieve {
 public:
  bool operator()(int depth, Json::parse_event_t event, const Json& parsed) {
    using enum Json::parse_event_t;
    if (depth > kMaxDepth) Fail("the JSON is nested more than %d deep", kMaxDepth);
    if (data_ != nullptr && depth > kInputKeyDepth) {
      if (event == object_start) Fail("an input's \"data\" holds an object; give numbers");
      if (event != value) return event == array_start;
      if (++elements_ > kMaxElements) {
        Fail("JSON may have at most %d values; send the tensors as binary data", kMaxElements);
      }
      data_->Add(parsed);
      return false;
    }
    if (++others_ > kMaxOtherValues) {
      Fail("the JSON has more than %d values outside its inputs' \"data\"", kMaxOtherValues);
    }
    if (event == key && depth == 1) {
      in_inputs_ = parsed == "inputs";
      if (in_inputs_ && inputs_ > 0) Fail("the request has \"inputs\" twice");
    }
    if (event == object_start && depth == kInputKeyDepth - 1 && in_inputs_) ++inputs_;
    if (event == key || depth < kInputKeyDepth) data_ = nullptr;
    if (event == key && depth == kInputKeyDepth && in_inputs_ && parsed == "data") {
      data_ = &(by_input_[inputs_ - 1] = {});
    }
    return true;
  }

  Elements Take(int input) { return std::move(by_input_[input]); }

 private:
  // {"inputs": [{"data"
  static constexpr int kInputKeyDepth = 3;

  bool in_inputs_ = false;
  int inputs_ = 0;
  Elements* data_ = nullptr;
  std::map<int, Elements> by_input_;
  int64_t elements_ = 0;
  int others_ = 0;
};

// An empty one if it is absent or null, and not required.
Json Member(const Json& object, const char* owner, const char* key, Json::value_t type,
            bool required = true) {
  if (!object.is_object()) Fail("%s must be a JSON object", owner);
  Json member = object.value(key, Json());
  if (member.type() == type) return member;
  if (member.is_null() && !required) return Json(type);  // NOLINT: braces would make an array.
  Fail("%s needs \"%s\" to be a JSON %s", owner, key, Json(type).type_name());
}

template <typename Message>
void ReadParameters(const Json& object, const char* owner, Message& message) {
  const Json parameters = Member(object, owner, "parameters", Json::value_t::object, false);
  for (const auto& item : parameters.items()) {
    const Json& value = item.value();
    inference::InferParameter& parameter = (*message.mutable_parameters())[item.key()];
    if (value.is_boolean()) parameter.set_bool_param(value.get<bool>());
    if (value.is_number_integer()) parameter.set_int64_param(value.get<int64_t>());
    if (value.is_number_float()) parameter.set_double_param(value.get<double>());
    if (value.is_string()) parameter.set_string_param(value.get<std::string>());
  }
}

// Takes its bytes from the start of `binary`, if it has no elements.
std::string ReadInput(const Json& json, Elements elements, std::string_view& binary,
                      inference::InferTensor& input) {
  constexpr const char* kOwner = "each input";
  input.set_name(Member(json, kOwner, "name", Json::value_t::string).get<std::string>());
  input.set_datatype(Member(json, kOwner, "datatype", Json::value_t::string).get<std::string>());
  for (const Json& dim : Member(json, kOwner, "shape", Json::value_t::array)) {
    if (!dim.is_number_integer())
      Fail("the shape of input %s must be whole numbers", Quoted(input.name()));
    input.add_shape(dim.get<int64_t>());
  }
  ReadParameters(json, kOwner, input);

  const auto size = input.parameters().find("binary_data_size");
  if ((size != input.parameters().end()) == json.contains("data")) {
    Fail("input %s needs either \"data\" or the parameter \"binary_data_size\"",
         Quoted(input.name()));
  }
  if (json.contains("data")) {
    if (!json.at("data").is_array()) elements.Add(json.at("data"));
    return elements.Raw(input);
  }
  const int64_t bytes = size->second.int64_param();
  if (bytes < 0 || bytes > std::ssize(binary)) {
    Fail(
        "input %s has a binary_data_size of %d, but %d bytes are left in the body; check that, "
        "and the header Inference-Header-Content-Length",
        Quoted(input.name()), bytes, binary.size());
  }
  std::string raw(binary.substr(0, bytes));
  binary.remove_prefix(bytes);
  return raw;
}

Json Parse(std::string_view text, Sieve& sieve) {
  try {
    return Json::parse(text, std::ref(sieve));
  } catch (const Json::exception& error) {
    const std::string_view why = error.what();
    Fail(
        "the body is not JSON (%.300s); if bytes follow the JSON, give its length in the header "
        "Inference-Header-Content-Length",
        std::string(why.substr(why.find(']') + 2)));
  }
}

}  // namespace

inference::ModelInferRequest ReadInferRequest(const Request& request) {
  const std::string body = request.read_body(kMaxBodyBytes);
  size_t json_bytes = body.size();
  if (request.headers.contains(kJsonLengthHeader) &&
      (!absl::SimpleAtoi(request.headers.at(kJsonLengthHeader), &json_bytes) ||
       json_bytes > body.size())) {
    Fail(
        "Inference-Header-Content-Length must be the length of the JSON, and the body has %d bytes",
        body.size());
  }
  Sieve sieve;
  const Json json = Parse(std::string_view(body).substr(0, json_bytes), sieve);
  std::string_view binary = std::string_view(body).substr(json_bytes);

  constexpr const char* kOwner = "the request";
  inference::ModelInferRequest message;
  message.set_id(Member(json, kOwner, "id", Json::value_t::string, false).get<std::string>());
  ReadParameters(json, kOwner, message);
  size_t total = 0;
  for (const Json& input : Member(json, kOwner, "inputs", Json::value_t::array)) {
    Elements elements = sieve.Take(message.inputs_size());
    std::string raw = ReadInput(input, std::move(elements), binary, *message.add_inputs());
    total += raw.size();
    if (total > kMaxMessageBytes) {
      throw Refusal(413, absl::StrFormat("the inputs may have at most %d bytes", kMaxMessageBytes));
    }
    message.add_raw_input_contents(std::move(raw));
  }
  if (!binary.empty()) {
    Fail("the body has %d bytes that are no input's; check each binary_data_size", binary.size());
  }
  for (const Json& wanted : Member(json, kOwner, "outputs", Json::value_t::array, false)) {
    inference::ModelInferRequest::Output& output = *message.add_outputs();
    output.set_name(
        Member(wanted, "each output", "name", Json::value_t::string).get<std::string>());
    ReadParameters(wanted, "each output", output);
  }
  return message;
}

}  // namespace ferry::http
