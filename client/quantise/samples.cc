#include "client/quantise/samples.h"

#include <cmath>
#include <utility>

#include "common/about.h"
#include "common/arrays/output_files.h"
#include "common/status.h"

namespace ferry {
namespace {

// An infinity may be meant, as in a mask.
void RequireNumbers(const std::string& input, const Tensor& tensor) {
  for (int64_t i = 0, count = IsFloat(tensor.dtype()) ? tensor.elements() : 0; i < count; ++i) {
    if (!std::isnan(tensor.DoubleAt(i))) continue;
    Fail("input \"%s\" holds a NaN at %s, which has no place in a range; leave this sample out",
         input, FormatPosition(tensor.dims(), i));
  }
}

}  // namespace

SymbolValues CheckSample(const Sample& sample, const std::vector<Port>& inputs) {
  const auto check = [&] {
    SymbolValues sizes = CheckFeeds(inputs, sample.feeds);
    RequireAllInputs(inputs, sample.feeds);
    for (const auto& [name, tensor] : sample.feeds) RequireNumbers(name, tensor);
    return sizes;
  };
  return OrThrow(About(sample.name, Catch(check)));
}

void Reservoir::Offer(Sample sample) {
  ++offered_;
  if (kept_.size() < capacity_) return kept_.push_back(std::move(sample));
  if (const size_t place = random_() % offered_; place < capacity_)
    kept_[place] = std::move(sample);
}

}  // namespace ferry
