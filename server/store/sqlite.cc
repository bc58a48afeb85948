#include <fcntl.h>
#include <sqlite3.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <mutex>
#include <thread>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "common/file.h"
#include "common/status.h"
#include "rpc/secrets.h"
#include "server/store/database.h"

namespace ferry {
namespace {

// For another's transaction, which may be storing a large module.
constexpr int kBusyMilliseconds = 120'000;

struct Release {
  void operator()(sqlite3* handle) const { sqlite3_close(handle); }
  void operator()(sqlite3_stmt* statement) const { sqlite3_finalize(statement); }
};

class SqliteRow final : public Row {
 public:
  explicit SqliteRow(sqlite3_stmt* statement) : statement_(statement) {}

  int64_t Integer(int column) const override { return sqlite3_column_int64(statement_, column); }
  double Real(int column) const override { return sqlite3_column_double(statement_, column); }
  std::string String(int column) const override {
    const auto* bytes = static_cast<const char*>(sqlite3_column_blob(statement_, column));
    return bytes == nullptr ? "" : std::string(bytes, sqlite3_column_bytes(statement_, column));
  }

 private:
  sqlite3_stmt* statement_;
};

// For one thread at a time.
class Link {
 public:
  explicit Link(std::filesystem::path file) : file_(std::move(file)) {
    sqlite3* handle = nullptr;
    const int code = sqlite3_open_v2(file_.c_str(), &handle, SQLITE_OPEN_READWRITE, nullptr);
    handle_.reset(handle);
    Check(code);
    sqlite3_busy_timeout(handle, kBusyMilliseconds);
    Run("PRAGMA synchronous = FULL");
    Run("PRAGMA journal_size_limit = 16000000");
  }

  void Run(const std::string& sql, const Parameters& parameters = {},
           const Database::Visitor& visit = nullptr) {
    sqlite3_stmt* raw = nullptr;
    Check(sqlite3_prepare_v2(handle_.get(), sql.c_str(), -1, &raw, nullptr));
    const std::unique_ptr<sqlite3_stmt, Release> statement(raw);
    for (int number = 1; const auto& parameter : parameters) {
      const int at = sqlite3_bind_parameter_index(raw, absl::StrFormat("$%d", number++).c_str());
      Check(std::visit([&](const auto& value) { return Bind(raw, at, value); }, parameter));
    }
    int code = SQLITE_OK;
    while ((code = sqlite3_step(raw)) == SQLITE_ROW) {
      if (visit) visit(SqliteRow(raw));
    }
    if (code != SQLITE_DONE) Check(code);
  }

 private:
  static int Bind(sqlite3_stmt* s, int at, int64_t value) {
    return sqlite3_bind_int64(s, at, value);
  }
  static int Bind(sqlite3_stmt* s, int at, double value) {
    return sqlite3_bind_double(s, at, value);
  }
  static int Bind(sqlite3_stmt* s, int at, const std::string& text) {
    return sqlite3_bind_text64(s, at, text.data(), text.size(), SQLITE_STATIC, SQLITE_UTF8);
  }
  static int Bind(sqlite3_stmt* s, int at, Binary value) {
    // A null pointer would bind NULL.
    const char* data = value.bytes.empty() ? "" : value.bytes.data();
    return sqlite3_bind_blob64(s, at, data, value.bytes.size(), SQLITE_STATIC);
  }

  void Check(int code) const {
    if (code == SQLITE_OK) return;
    const bool damaged = code == SQLITE_CORRUPT || code == SQLITE_NOTADB;
    throw Error(damaged ? absl::StatusCode::kDataLoss : absl::StatusCode::kResourceExhausted,
                absl::StrFormat("cannot use the database %s: %s; %s", file_.string(),
                                sqlite3_errmsg(handle_.get()),
                                damaged ? "put a backup in its place" : "check its disk"));
  }

  std::filesystem::path file_;
  std::unique_ptr<sqlite3, Release> handle_;
};

// Reading needs no turn, so it has a link of its own and never waits for a long transaction.
class Sqlite final : public Database {
 public:
  explicit Sqlite(const std::filesystem::path& file) : file_(file), writer_(file), reader_(file) {
    // Two processes that make the file at once may find it busy, and SQLite does not wait for that.
    for (int tries_left = 10;; --tries_left) {
      const absl::Status status = Catch([&] { writer_.Run("PRAGMA journal_mode = WAL"); });
      if (status.ok()) return;
      if (tries_left == 0) OrThrow(status);
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
    }
  }

  void Run(const std::string& sql, const Parameters& parameters, const Visitor& visit) override {
    const bool reads = sql.starts_with("SELECT") && in_transaction_ != std::this_thread::get_id();
    const std::scoped_lock lock(reads ? reader_mutex_ : writer_mutex_);
    (reads ? reader_ : writer_).Run(sql, parameters, visit);
  }

  void Transaction(const std::function<void()>& body) override {
    const std::scoped_lock lock(writer_mutex_);
    writer_.Run("BEGIN IMMEDIATE");
    in_transaction_ = std::this_thread::get_id();
    const absl::Status status = Catch([&] {
      body();
      writer_.Run("COMMIT");
    });
    in_transaction_ = std::thread::id();
    // Some failures have rolled back already.
    if (!status.ok()) Catch([&] { writer_.Run("ROLLBACK"); }).IgnoreError();
    OrThrow(status);
  }

  void BackUp(const std::filesystem::path& file) override {
    if (std::error_code ignored; std::filesystem::equivalent(file, file_, ignored)) {
      Fail("%s is the database itself; name another file", file.string());
    }
    const std::string temporary = file.string() + "." + RandomHex(4);
    const absl::Cleanup remove = [&] { unlink(temporary.c_str()); };
    WritePrivateFile(temporary, "");
    Link(file_).Run("VACUUM INTO $1", {temporary});
    const FileDescriptor copy(open(temporary.c_str(), O_RDONLY | O_CLOEXEC));
    if (fsync(copy.get()) != 0 || rename(temporary.c_str(), file.c_str()) != 0) {
      OrThrow(SystemError(errno, "cannot write " + file.string()));
    }
  }

 private:
  const std::filesystem::path file_;
  std::recursive_mutex writer_mutex_;
  Link writer_;
  std::atomic<std::thread::id> in_transaction_;
  std::recursive_mutex reader_mutex_;
  Link reader_;
};

}  // namespace

std::unique_ptr<Database> OpenSqlite(const std::filesystem::path& file) {
  // Only a new file is opened, as closing any descriptor drops the locks that a process has on it.
  const int made = open(file.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
  if (!FileDescriptor(made).valid() && errno != EEXIST) {
    OrThrow(SystemError(errno, "cannot make " + file.string()));
  }
  return std::make_unique<Sqlite>(absolute(file));
}

}  // namespace ferry
