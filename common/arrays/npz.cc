#include "common/arrays/npz.h"

#include <zip.h>

#include <array>
#include <ctime>
#include <deque>
#include <memory>

#include "common/about.h"
#include "common/arrays/npy.h"
#include "common/status.h"

namespace ferry {
namespace {

using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;
using Entry = std::unique_ptr<zip_file_t, decltype(&zip_fclose)>;
using Source = std::unique_ptr<zip_source_t, decltype(&zip_source_free)>;

constexpr std::string_view kSuffix = ".npy";
// Deflate cannot do better than this, so an entry that claims to is refused unread.
constexpr uint64_t kMaxCompressionRatio = 1032;

Source Own(zip_source_t* source) {
  if (source == nullptr) throw std::bad_alloc();
  return {source, &zip_source_free};
}

// The archive takes a reference of its own to `source`.
Archive Open(const Source& source, int flags) {
  zip_error_t error;
  zip_error_init(&error);
  Archive archive(zip_open_from_source(source.get(), flags, &error), &zip_discard);
  const std::string reason = zip_error_strerror(&error);
  zip_error_fini(&error);
  if (archive == nullptr) Fail("the .npz archive is damaged or cut short: %s", reason);
  zip_source_keep(source.get());
  return archive;
}

// An archive that is being read.
struct Reading {
  Bytes contents;
  Archive archive;
};

// Reads one entry from its start, and tests its checksum at its end.
class EntryReader {
 public:
  EntryReader(std::shared_ptr<const Reading> reading, const zip_stat_t& stat)
      : reading_(std::move(reading)),
        entry_(zip_fopen_index(reading_->archive.get(), stat.index, 0), &zip_fclose),
        size_(stat.size),
        left_(stat.size) {
    const size_t archive_bytes = reading_->contents.size();
    if (size_ / kMaxCompressionRatio > archive_bytes) {
      Fail("it claims %d bytes, which an archive of %d cannot hold", size_, archive_bytes);
    }
    if (entry_ == nullptr) Fail("%s", zip_strerror(reading_->archive.get()));
  }

  Bytes ReadRest() { return Read(left_); }

  Bytes Read(uint64_t count) {
    if (count > left_) Fail("an array is cut short");
    left_ -= count;
    // Asking for a byte more reaches the end, where libzip tests the checksum.
    Bytes piece = Bytes::Allocate(left_ == 0 ? count + 1 : count);
    size_t filled = 0;
    while (const zip_int64_t got =
               zip_fread(entry_.get(), piece.mutable_data() + filled, piece.size() - filled)) {
      if (got < 0) Fail("it is damaged: %s", zip_file_strerror(entry_.get()));
      filled += got;
    }
    if (filled != count) Fail("it does not have the %d bytes that it claims", size_);
    return piece.Slice(0, filled);
  }

 private:
  std::shared_ptr<const Reading> reading_;
  Entry entry_;
  uint64_t size_;
  uint64_t left_;
};

// What `read` makes of each entry, by the name of its array.
template <typename Array>
std::map<std::string, Array> ReadEntries(const Bytes& contents,
                                         const std::function<Array(EntryReader)>& read) {
  const auto reading = std::make_shared<const Reading>(Reading{
      contents, Open(Own(zip_source_buffer_create(contents.data(), contents.size(), 0, nullptr)),
                     ZIP_RDONLY)});
  zip_t* archive = reading->archive.get();
  std::map<std::string, Array> arrays;
  for (zip_int64_t i = 0; i < zip_get_num_entries(archive, 0); ++i) {
    zip_stat_t stat;
    if (zip_stat_index(archive, i, ZIP_FL_ENC_RAW, &stat) != 0) {
      Fail("the .npz archive is damaged: %s", zip_strerror(archive));
    }
    std::string name = stat.name;
    if (name.ends_with(kSuffix)) name.resize(name.size() - kSuffix.size());
    if (arrays.contains(name)) Fail("the .npz archive has two arrays named \"%s\"", name);
    const auto read_entry = [&] { return read(EntryReader(reading, stat)); };
    arrays.emplace(name, OrThrow(About("array \"" + name + "\"", Catch(read_entry))));
  }
  return arrays;
}

// `header` and the tensor's bytes must stay alive until the archive is closed.
void AddEntry(zip_t* archive, const std::string& name, const std::string& header,
              const Tensor& tensor) {
  if (name.find('\0') != std::string::npos) {
    Fail("a .npz archive cannot hold the name \"%s\", which has a null character", name);
  }
  const auto fragment = [](std::string_view part) {
    return zip_buffer_fragment_t{reinterpret_cast<zip_uint8_t*>(const_cast<char*>(part.data())),
                                 part.size()};
  };
  const std::array fragments = {fragment(header), fragment(tensor.bytes().view())};
  const Source source =
      Own(zip_source_buffer_fragment_create(fragments.data(), fragments.size(), 0, nullptr));
  const std::string file_name = name + std::string(kSuffix);
  const zip_int64_t index = zip_file_add(archive, file_name.c_str(), source.get(), 0);
  if (index >= 0) zip_source_keep(source.get());
  // Zip's dates are local, and start in 1980.
  std::tm first_day = {.tm_mday = 1, .tm_year = 80, .tm_isdst = -1};
  if (index < 0 || zip_set_file_compression(archive, index, ZIP_CM_STORE, 0) != 0 ||
      zip_file_set_mtime(archive, index, std::mktime(&first_day), 0) != 0) {
    Fail("cannot store \"%s\" in a .npz archive: %s", name, zip_strerror(archive));
  }
}

Bytes ContentsOf(zip_source_t* source) {
  zip_stat_t stat;
  zip_stat_init(&stat);
  if (zip_source_stat(source, &stat) != 0 || zip_source_open(source) != 0) {
    Bug("cannot open a finished .npz archive");
  }
  Bytes contents = Bytes::Allocate(stat.size);
  const zip_int64_t count = zip_source_read(source, contents.mutable_data(), contents.size());
  zip_source_close(source);
  if (std::cmp_not_equal(count, contents.size())) Bug("cannot read a finished .npz archive");
  return contents;
}

}  // namespace

bool LooksLikeNpz(std::string_view contents) {
  // The first record is an entry, or the end of an archive that has none.
  return contents.starts_with("PK\x03\x04") || contents.starts_with("PK\x05\x06");
}

absl::StatusOr<std::map<std::string, Tensor>> ParseNpz(const Bytes& contents) {
  return Catch([&] {
    return ReadEntries<Tensor>(
        contents, [](EntryReader entry) { return OrThrow(ParseNpy(entry.ReadRest())); });
  });
}

std::map<std::string, NpyRows> OpenNpz(const Bytes& contents) {
  return ReadEntries<NpyRows>(contents, [](EntryReader entry) {
    const auto shared = std::make_shared<EntryReader>(std::move(entry));
    return NpyRows([shared](size_t count) { return shared->Read(count); });
  });
}

absl::StatusOr<Bytes> SerializeNpz(const std::vector<std::pair<std::string, Tensor>>& arrays) {
  return Catch([&] {
    if (arrays.empty()) Fail("there are no arrays to store in a .npz archive");
    const Source buffer = Own(zip_source_buffer_create(nullptr, 0, 0, nullptr));
    Archive archive = Open(buffer, ZIP_TRUNCATE);
    std::deque<std::string> headers;
    for (const auto& [name, tensor] : arrays) {
      AddEntry(archive.get(), name, headers.emplace_back(NpyHeader(tensor)), tensor);
    }
    // Closing frees the archive, unless it fails.
    zip_t* closing = archive.release();
    if (zip_close(closing) != 0) {
      archive.reset(closing);
      throw Error(absl::StatusCode::kResourceExhausted,
                  absl::StrFormat("cannot make a .npz archive: %s", zip_strerror(closing)));
    }
    return ContentsOf(buffer.get());
  });
}

}  // namespace ferry
