#include "client/quantise/sample_files.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <memory>
#include <utility>

#include "common/about.h"
#include "common/arrays/conversion.h"
#include "common/arrays/npy.h"
#include "common/arrays/npz.h"
#include "common/file.h"
#include "common/status.h"

namespace ferry {
namespace {

namespace fs = std::filesystem;

// In the order of their names, from its folders too, and less those that are hidden.
std::vector<std::string> FilesIn(const std::string& folder) {
  std::vector<std::string> files;
  std::error_code error;
  std::error_code ignored;
  for (fs::recursive_directory_iterator entry(folder, error), end; entry != end;
       entry.increment(error)) {
    if (entry->path().filename().string().starts_with('.')) {
      entry.disable_recursion_pending();
    } else if (!entry->is_directory(ignored)) {
      files.push_back(entry->path());
    }
  }
  if (error) OrThrow(SystemError(error.value(), folder));
  if (files.empty()) Fail("the folder %s holds no samples; put images or .npz files in it", folder);
  std::ranges::sort(files);
  return files;
}

// The input that an image or a bare array is for.
const Port& OnlyInput(const std::vector<Port>& inputs) {
  const auto is_required = [](const Port& input) { return !input.default_value; };
  if (std::ranges::count_if(inputs, is_required) != 1) {
    Fail("it feeds one input, but the model's are: %s; save them in a .npz, by their names",
         Describe(inputs));
  }
  return *std::ranges::find_if(inputs, is_required);
}

// Whether the input's first axis is a symbol that nothing ties to any other axis.
bool StartsWithBatch(const Port& input, const std::vector<Port>& inputs) {
  const std::optional<std::string> batch = input.shape[0].symbol();
  std::vector<Port> rows = inputs;
  for (Port& row : rows) {
    if (!row.shape.empty()) row.shape.erase(row.shape.begin());
  }
  const auto has_rows = [&](const Port& other) {
    return other.shape.size() > 1 && other.shape[0] == input.shape[0];
  };
  return batch && !SymbolsOf(rows).contains(*batch) && std::ranges::any_of(inputs, has_rows);
}

// One input's array, cut into samples. An array of one sample serves them all.
class Column {
 public:
  Column(NpyRows array, const Port& input, const std::vector<Port>& inputs)
      : array_(std::move(array)), dims_(array_.dims()) {
    if (dims_.size() == input.shape.size() + 1) {
      count_ = dims_[0];
      dims_.erase(dims_.begin());
    } else if (dims_.size() == input.shape.size() && !dims_.empty()) {
      const int64_t rows =
          StartsWithBatch(input, inputs) ? 1 : input.shape[0].constant().value_or(0);
      if (rows == 0) return;
      if (dims_[0] % rows != 0) {
        Fail("input \"%s\" takes %d rows at a time, but its array has %d; save a multiple of %d",
             input.name, rows, dims_[0], rows);
      }
      count_ = std::exchange(dims_[0], rows) / rows;
    }
  }

  int64_t count() const { return count_; }

  Tensor Next() {
    if (count_ > 1 || !last_) last_ = array_.Read(dims_);
    return *last_;
  }

 private:
  NpyRows array_;
  Dims dims_;  // Of one sample.
  int64_t count_ = 1;
  std::optional<Tensor> last_;
};

class SampleFiles {
 public:
  SampleFiles(std::vector<std::string> files, std::vector<Port> inputs, const SymbolValues& dims,
              InputFiles::Decoder images)
      : files_(std::move(files)),
        inputs_(std::move(inputs)),
        fixed_inputs_(inputs_),
        images_(std::move(images)) {
    FixDims(fixed_inputs_, dims);
  }

  std::optional<Sample> Next() {
    if (taken_ == count_) {
      if (next_file_ == files_.size()) return std::nullopt;
      path_ = files_[next_file_++];
      contents_ = OrThrow(MapFile(path_));
    }
    return OrThrow(About(path_, Catch([&] { return Read(); })));
  }

 private:
  Sample Read() {
    if (taken_ == count_) {
      if (!LooksLikeNpz(contents_.view()) && !LooksLikeNpy(contents_.view()))
        return {path_, FromImage()};
      OpenArrays();
    }
    Sample sample = {count_ == 1 ? path_ : absl::StrFormat("sample %d of %s", taken_, path_)};
    for (auto& [name, column] : columns_) sample.feeds[name] = column.Next();
    ++taken_;
    contents_.DropPages();
    ConvertFeeds(inputs_, sample.feeds);
    return sample;
  }

  void OpenArrays() {
    std::map<std::string, NpyRows> arrays;
    if (LooksLikeNpz(contents_.view())) {
      arrays = OpenNpz(contents_);
    } else {
      arrays.emplace(OnlyInput(inputs_).name, contents_);
    }
    columns_.clear();
    taken_ = 0;
    count_ = 1;
    bool has_elements = false;
    for (auto& [name, array] : arrays) {
      // numpy.savez calls an array that was given no name "arr_0".
      const bool has_no_name =
          arrays.size() == 1 && name == "arr_0" && FindPort(inputs_, name) == nullptr;
      const Port& input = has_no_name ? OnlyInput(inputs_) : InputNamed(inputs_, name);
      has_elements = has_elements || std::ranges::count(array.dims(), 0) == 0;
      const int64_t count =
          columns_.try_emplace(input.name, std::move(array), input, inputs_).first->second.count();
      if (count == 0) Fail("the array \"%s\" is empty; save at least one sample", name);
      if (count != 1 && count_ != 1 && count != count_) {
        Fail("the array \"%s\" holds %d samples, but another holds %d; save as many for each input",
             name, count, count_);
      }
      count_ = std::max(count_, count);
    }
    if (count_ > 1 && !has_elements) Fail("its samples hold no values; save real inputs");
  }

  // An input that takes several images at once gets this one in every place.
  Feeds FromImage() const {
    if (!images_) {
      Fail("it is not a .npz or a .npy; only the `ferry` command reads images, so pass arrays");
    }
    const InputFiles::Maker image = images_(contents_.view());
    if (!image) Fail("it is not a JPEG, a PNG, a .npz or a .npy; move it from among the samples");
    const Port& input = OnlyInput(fixed_inputs_);
    const Tensor one = image(input);
    Dims dims = one.dims();
    dims[0] = input.shape[0].constant().value_or(dims[0]);
    Tensor batch(one.dtype(), dims);
    for (size_t at = 0; at < batch.bytes().size(); at += one.bytes().size()) {
      std::copy_n(one.bytes().data(), one.bytes().size(), batch.mutable_data() + at);
    }
    return {{input.name, batch}};
  }

  const std::vector<std::string> files_;
  const std::vector<Port> inputs_;
  std::vector<Port> fixed_inputs_;
  const InputFiles::Decoder images_;
  size_t next_file_ = 0;

  // Of the file that is open.
  std::string path_;
  Bytes contents_;
  std::map<std::string, Column> columns_;
  int64_t count_ = 0;
  int64_t taken_ = 0;
};

}  // namespace

Samples SamplesIn(const std::string& path, const std::vector<Port>& inputs,
                  const SymbolValues& dims, InputFiles::Decoder images) {
  std::error_code ignored;
  const auto files = std::make_shared<SampleFiles>(
      fs::is_directory(path, ignored) ? FilesIn(path) : std::vector{path}, inputs, dims,
      std::move(images));
  return [files] { return files->Next(); };
}

}  // namespace ferry
